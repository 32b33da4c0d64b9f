"""Notes on a `command` or `setup` whose lines do not reach the shell as they look in the file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from ..template.backslashes import folded_backslash, shell_doubts, trailing_spaces
from .nodes import Node, Written
from .yaml_spacing import SPACING

_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\"""")
_COMMENT = re.compile(r"(?:^|[ \t])#.*")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_]\w*)""")

_Slips = Iterator[tuple[int, str]]  # each with the position of its line in the text


def note_shell_slips(node: Node) -> None:
    """Notes each kind of slip once for a text, at the first line that has it."""
    for item in node.items():
        if not isinstance(item.value, str):
            continue
        slips: list[tuple[int, str]] = []
        if written := item.written:
            slips += itertools.islice(_backslashes(written, item.value, item.key), 1)
        if not slips:
            for doubt in shell_doubts(item.value, item.key):
                item.note(doubt)
        if written:
            for find in (_joined_comments, _unseen_spaces):
                slips += itertools.islice(find(written, item.key), 1)
            for position, text in slips:
                line = written.first_line + position if item.line else 0
                Node(None, item.source, line).note(text)


def _backslashes(written: Written, value: str, key: str) -> _Slips:
    """Lines that end in `\\` in the file, where the shell finds a space after it."""
    in_value = [match.end() for match in re.finditer(r"\\", value)]
    seen = 0
    for position, line in enumerate(written.lines):
        if written.style == '"':  # there, only `\\` gives a backslash
            line = re.sub(r"\\(.?)", lambda match: "\\" if match[1] == "\\" else "_", line)
        seen += line.count("\\")
        text = line.rstrip(SPACING)
        continues = (len(text) - len(text.rstrip("\\"))) % 2
        if not continues or seen > len(in_value) or _COMMENT.search(_unquoted(text)):
            continue
        rest = value[in_value[seen - 1] :].partition("\n")[0]
        if following := rest.split():
            yield position, folded_backslash(key, following[0].partition("=")[0])
        elif rest:
            yield position, trailing_spaces(key)


def _joined_comments(written: Written, key: str) -> _Slips:
    """Under `>`, the lines at the margin become one, so a comment swallows those after it."""
    if written.style != ">":
        return
    first = next((line for line in written.lines if line.strip()), "")
    margin = first.removesuffix(first.lstrip(" "))
    texts = [line.removeprefix(margin) if line.startswith(margin) else "" for line in written.lines]
    for position, (line, following) in enumerate(itertools.pairwise(texts)):
        joined = line[:1].strip() and following[:1].strip()
        if joined and _COMMENT.search(_unquoted(line)) and not following.startswith("#"):
            warning = (
                f"In `{key}`, YAML joins the lines under `>`, so this `#` turns the lines "
                f"after it into a comment too. Move the comment above `{key}`."
            )
            yield position, warning


def _unseen_spaces(written: Written, key: str) -> _Slips:
    """Spacing in block text that looks harmless, and that the shell takes for part of a word."""
    if written.style not in ("|", ">"):
        return
    delimiter = None  # of the here-document that a line is in
    for position, line in enumerate(written.lines):
        if delimiter is None:
            code = _COMMENT.sub("", _unquoted(line))
            if "\xa0" in code:
                warning = (
                    f"In `{key}`, this line has a no-break space, at which the shell does not "
                    "split words. Type a plain space in its place, or put it in quotes."
                )
                yield position, warning
            if "<<" in code and (opening := _HERE_DOCUMENT.search(line)):
                delimiter = opening[1]
        elif line.strip(SPACING) == delimiter:
            if not line.endswith(delimiter):
                warning = (
                    f"In `{key}`, spaces follow `{delimiter}`, so it does not end the "
                    "here-document. Remove those spaces."
                )
                yield position, warning
            delimiter = None


def _unquoted(line: str) -> str:
    return _QUOTED.sub("_", line)
