"""The README and the docs as text: links lead somewhere, and what they quote is real."""

import ast
import re

import pytest

from remotetrial.config import read_config
from remotetrial.ui.arguments import parser
from tests.manual.pages import PAGES, blocks, commands
from tests.support.needs import ROOT


def everywhere(language):
    return [
        pytest.param(block, id=f"{page}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, language))
    ]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?s)```.*?```", "", PAGES[page])
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_contents_and_the_site_list_every_page():
    pages = {page for page in PAGES if page.startswith("docs/")}
    contents = re.findall(r"\]\(([^)#]+)", PAGES["docs/README.md"])
    assert pages == {f"docs/{each}" for each in [*contents, "README.md"]}
    site = (ROOT / "zensical.toml").read_text(encoding="utf-8")
    assert pages == set(re.findall(r'"(docs/.*?)"', site))


def test_the_pages_that_the_program_names_exist():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("remotetrial/**/*.py"))
    named = {page for source in sources for page in re.findall(r"docs/[\w/-]+\.md", source)}
    assert named and named <= PAGES.keys()


@pytest.mark.parametrize("snippet", everywhere("yaml"))
def test_each_config_is_accepted(snippet, tmp_path):
    """A fragment gets the keys that it leaves to the reader."""
    usual = {"command": "true", "goal": "maximize", "trials": 3}
    missing = {} if "trialCommand" in snippet else usual
    added = "".join(f"{k}: {v}\n" for k, v in missing.items() if f"\n{k}:" not in f"\n{snippet}")
    if "{{lr}}" in snippet and "space:" not in snippet:
        added += "space: {lr: [0.1]}\n"
    snippet = re.sub(r"~/\.ssh/\w+", __file__, snippet)
    snippet = re.sub(r"~/datasets/\w+|\.\./base\.pt", "data", snippet)
    (tmp_path / "data").mkdir()
    (tmp_path / "requirements.txt").touch()
    (tmp_path / "config.yml").write_text(snippet + added)
    assert read_config(tmp_path / "config.yml").notes == ()


@pytest.mark.parametrize("page", [p for p in PAGES if commands("".join(blocks(p, "sh")))])
def test_each_command_is_understood(page):
    for words in commands("".join(blocks(page, "sh"))):
        assert parser().parse_args(words).handler


def test_troubleshooting_quotes_real_messages():
    texts = "\n".join(
        node.value
        for path in ROOT.glob("remotetrial/**/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    quoted = re.findall(r'(?m)^\| "(.*?)"', PAGES["docs/how-to/troubleshoot.md"])
    assert len(quoted) > 20
    assert [each for each in quoted if each not in texts] == []
