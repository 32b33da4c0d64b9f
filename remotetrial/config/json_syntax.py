"""JSON as people type it: with comments, trailing commas, single quotes and bare keys.

The libraries that read it give no line numbers.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from .nodes import MAX_DEPTH, Node, Problem, Source, repeated, too_deep
from .scalars import resolve

_GAP = re.compile(r"(?:\s+|(?://|#)[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"|(?:'[^'\n]*+')++|[-+.\w]+|.|\Z""")


def looks_like_json(text: str) -> bool:
    return text.startswith(("{", "["), _end(_GAP, text, 0))


def parse_json(text: str, source: Source) -> Node:
    parser = _Parser(text, source)
    node = parser.value("", 0)
    if parser.token:
        raise parser.expected("the end of the file")
    return node


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


class _Parser:
    def __init__(self, text: str, source: Source) -> None:
        self.text, self.source = text, source
        self.token, self.line, self.position = "", 1, 0
        self.advance()

    def advance(self) -> None:
        start = _end(_GAP, self.text, self.position)
        self.line += self.text.count("\n", self.position, start)
        self.position = _end(_TOKEN, self.text, start)
        self.token = self.text[start : self.position]

    def take(self) -> str:
        token = self.token
        self.advance()
        return token

    def expected(self, what: str) -> Problem:
        found = "" if self.token else ", but the file ends"
        return Problem(Node(None, self.source, self.line), f"invalid JSON: expected {what}{found}.")

    def value(self, key: str, depth: int, key_line: int = 0) -> Node:
        token, line = self.token, key_line or self.line
        if depth > MAX_DEPTH:
            raise too_deep(Node(None, self.source, line))
        if token == "[":
            items = [self.value(key, depth + 1) for _ in self.members("]")]
            return Node(items, self.source, line, key)
        if token == "{":
            return Node(self.entries(depth), self.source, line, key)
        if token.startswith(('"', "'")):
            return Node(self.string(), self.source, line, key)
        if not token or isinstance(value := resolve(token), str):
            raise self.expected("a number, true, false, null, or text in double quotes")
        return Node(value, self.source, line, key, self.take())

    def entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for line in self.members("}"):
            key = self.take() if self.token.isidentifier() else self.string()
            if self.token != ":":
                raise self.expected("`:` after the key")
            self.advance()
            node = self.value(key, depth + 1, line)
            if entries.setdefault(key, node) is not node:
                self.source.report.problems.append(repeated(node, entries[key]))
        return entries

    def members(self, closer: str) -> Iterator[int]:
        """Stops at the start of each member, and yields its line."""
        self.advance()
        while self.token != closer:
            yield self.line
            if self.token == ",":
                self.advance()
            elif self.token != closer:
                raise self.expected(f"`,` or `{closer}` before this")
        self.advance()

    def string(self) -> str:
        if len(self.token) < 2 or self.token[0] not in "\"'":
            raise self.expected("text in double quotes, closed on the same line")
        if self.token[0] == "'":  # as in YAML, which is how NNI reads such a file
            return self.take()[1:-1].replace("''", "'")
        try:
            text: str = json.loads(self.token, strict=False)
        except ValueError:
            raise self.expected(r"an escape such as `\n`; write `\\` for a backslash") from None
        self.advance()
        return text
