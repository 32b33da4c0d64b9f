"""Tidies the spacing of a YAML text before it is parsed, and leaves block text as it is.

Editors and web pages add trailing spaces, tabs and no-break spaces, which YAML refuses or takes
for part of a value. The text under `|` or `>` is the user's own, so only its margin is tidied.
"""

from __future__ import annotations

import re

SPACING = " \t\xa0"

_QUOTED = r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'"""
# A line opens with its indentation, dashes and a key. The bounds keep a huge line cheap.
_OPENING = re.compile(
    rf"(?P<indent>[ \t]*+)(?P<dashes>(?:-(?:[ \t]++|$)){{0,99}})"
    rf"(?P<key>(?:{_QUOTED}|[^\s#'\"])(?:(?!\s#).){{0,1024}}?:(?:[ \t]++|$))?"
)
_BLOCK_HEADER = re.compile(
    r"(?:[&!]\S*+[ \t]++){0,2}[|>][-+]?(?P<depth>[1-9])?[-+]?(?:[ \t]++#.*)?"
)


def tidy(text: str, tab_width: int | None = None) -> str:
    """Every line keeps its number. Tabs become spaces only if a `tab_width` is given."""
    lines = []
    block: _Block | None = None
    parent = -1  # the column of the latest key or dash
    for line in text.split("\n"):
        if block and (kept := block.take(line)) is not None:
            lines.append(kept)
            continue
        line = _tidy_line(line, tab_width)
        lines.append(line)
        opening = _OPENING.match(line)
        assert opening  # all its parts are optional
        if opening["key"]:
            parent = opening.start("key")
        elif opening["dashes"]:
            parent = line.rindex("-", 0, opening.end())
        block = None
        if header := _BLOCK_HEADER.fullmatch(line, opening.end()):
            margin = max(parent, 0) + int(header["depth"]) if header["depth"] else None
            block = _Block(parent, margin, tab_width)
    return "\n".join(lines)


def _tidy_line(line: str, tab_width: int | None) -> str:
    line = _to_spaces("\xa0", line.rstrip(SPACING))
    if tab_width is None:
        return line
    text = line.lstrip(" \t")
    return line.removesuffix(text).expandtabs(tab_width) + _to_spaces("\t", text)


def _to_spaces(character: str, line: str) -> str:
    """Replaces `character` wherever it stands outside quotes."""
    if character not in line:
        return line
    return re.sub(f"({_QUOTED})|{character}", lambda match: match[1] or " ", line)


class _Block:
    """The lines under one `|` or `>`. `margin` is the column at which their text starts."""

    def __init__(self, parent: int, margin: int | None, tab_width: int | None) -> None:
        self._parent, self._margin, self._tab_width = parent, margin, tab_width

    def take(self, line: str) -> str | None:
        """The line with spaces for its margin, or None if the block ended before it."""
        is_blank = not line.strip(SPACING)
        column, text = self._split(line)
        if self._margin is None and not is_blank and column > self._parent:
            self._margin = column
        if self._margin is not None and column >= self._margin:
            return " " * self._margin + text
        return "" if is_blank else None

    def _split(self, line: str) -> tuple[int, str]:
        """The width of the line's margin, and the text after it."""
        column = 0
        for at, character in enumerate(line):
            if self._margin is not None and column >= self._margin:
                return column, line[at:]
            if character in " \xa0":
                column += 1
            elif character == "\t" and self._tab_width and not self._is_text(line, at, column):
                column += self._tab_width - column % self._tab_width
            else:
                return column, line[at:]
        return column, ""

    def _is_text(self, line: str, at: int, column: int) -> bool:
        """Whether a tab starts the block's text, after spaces that indent it enough."""
        return self._margin is None and column > self._parent and line[at - 1 : at] == " "
