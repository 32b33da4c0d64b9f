"""The pages, their blocks, and how a test says which block it runs."""

import re
import shlex
import textwrap

import pytest

from tests.support.needs import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/**/*.md", "benchmarks/*.md")
    for path in sorted(ROOT.glob(pattern))
}


def fenced(page):
    """Each block's language and text, also where a list indents it."""
    found = re.findall(r"(?ms)^ *```([^\n]*)\n(.*?)^ *```", PAGES[page])
    return [(language, textwrap.dedent(text)) for language, text in found]


def blocks(page, language):
    return [text for its_language, text in fenced(page) if its_language == language]


def block_with(page, phrase):
    found = [text for _, text in fenced(page) if phrase in text]
    assert len(found) == 1, f"{len(found)} blocks of {page} hold {phrase!r}"
    return found[0]


def runs(page, phrase):
    """Gives a test, as `block`, the one block of `page` that holds `phrase`, and so claims it."""
    return pytest.mark.parametrize("block", [(page, phrase)], ids=[page], indirect=True)


def commands(text):
    lines = (line for line in text.splitlines() if line.startswith("remotetrial "))
    return [shlex.split(line.partition(">")[0], comments=True)[1:] for line in lines]
