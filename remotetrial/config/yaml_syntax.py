"""Turns YAML into our nodes, from the graph that ruamel composes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from .nodes import MAX_DEPTH, Node, Problem, Source, Written, repeated, too_deep
from .scalars import resolve
from .yaml_spacing import tidy

MAX_ALIAS_BYTES = 4 * 2**20
_BYTES_PER_VALUE = 16

_TAG = "tag:yaml.org,2002:"
_UNTAGGED = "?"
_KINDS = (_UNTAGGED, "str", "int", "float", "bool", "null", "seq", "map")
_QUOTE_IT = "If this is text, put it in single quotes."


def parse_yaml(text: str, source: Source, first_line: int = 1) -> Node:
    """With `first_line=0`, a text of one line gets no line number."""
    try:
        builder = _Builder(tidy(text), source, first_line)
    except Problem:
        if tidy(text) == tidy(text, 8):  # no tab is to blame
            raise
        builder = _without_tabs(text, source, first_line)
    source.report.problems.extend(builder.repeats)
    return builder.root


def _without_tabs(text: str, source: Source, first_line: int) -> _Builder:
    """YAML forbids most tabs. They are accepted if every tab width that parses reads the same."""
    readings, problems = [], []
    for width in (2, 4, 8):
        try:
            readings.append(_Builder(tidy(text, width), source, first_line))
        except Problem as problem:
            problems.append(problem)
    if not readings:
        raise max(problems, key=lambda problem: problem.position)
    if any(_outline(other.root) != _outline(readings[0].root) for other in readings[1:]):
        indented = re.search(r"^ *\t", text, re.MULTILINE)
        line = text.count("\n", 0, indented.start() if indented else 0) + first_line
        raise Problem(
            Node(None, source, line),
            "this line is indented with a tab, and the file's meaning depends on how wide a tab "
            "is. Indent with spaces.",
        )
    return readings[0]


def _outline(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _outline(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_outline(item) for item in node.value]
    return (str(node.value).split(),)


class _NoGuesses(VersionedResolver):
    """Leaves untagged values to `scalars.resolve`, which keeps `010` and `2024-01-01` as text."""

    def resolve(self, *_: object) -> Any:
        return Tag(suffix=_UNTAGGED)


class _Builder:
    def __init__(self, text: str, source: Source, first_line: int) -> None:
        self.text, self.source, self.first_line = text, source, first_line
        self.repeats: list[Problem] = []
        self.aliased = 0  # bytes
        self.root = Node(None, source)
        self.seen: set[Any] = set()  # a node that is met again was named by an alias
        for document in self.parse():
            node = self.build(document, 0)
            if node.value is None:
                continue
            if self.root.value is not None:
                raise Problem(node, "a second document starts here. Remove the `---`.")
            self.root = node

    def parse(self) -> Iterator[Any]:
        yaml = YAML(typ="safe", pure=True)
        yaml.Resolver = _NoGuesses
        yaml.composer.warn_double_anchors = False
        try:
            yield from yaml.compose_all(self.text)
        except RecursionError:
            raise too_deep(self.at(yaml.reader.line)) from None
        except ReaderError as error:
            raise Problem(
                self.at(self.text.count("\n", 0, error.position)),
                "there is a control character here. Remove it, or save the file as plain UTF-8.",
            ) from None
        except MarkedYAMLError as error:
            raise self.explain(error) from None
        except (AssertionError, ValueError, OverflowError):
            # The parser lets these out for `%YAML 1.3` and for an escape beyond Unicode.
            raise Problem(
                self.at(yaml.reader.line), "invalid YAML: a bad directive or escape. " + _QUOTE_IT
            ) from None

    def explain(self, error: MarkedYAMLError) -> Problem:
        """The parser's own text quotes the line, which may hold a password."""
        mark = error.problem_mark or error.context_mark
        context = error.context or ""
        if "quoted scalar" in context or "simple key" in context:
            mark = error.context_mark
        if "undefined alias" in str(error.problem):
            return Problem(
                self.at(mark.line),
                f"`*` starts a YAML alias, and no anchor matches it. {_QUOTE_IT}",
            )
        if "double-quoted" in context:
            fix = "Text with backslashes goes in single quotes."
        elif "quoted scalar" in context:
            fix = "Close the quote that opens here."
        elif "simple key" in context:
            fix = "Write `key: value`, with a plain colon and a space after it."
        elif "flow" in context and error.context_mark:
            fix = (
                f"Close the bracket of line {error.context_mark.line + 1}. "
                "Inside brackets, `${VARIABLE}` and `{{name}}` need quotes."
            )
        else:
            fix = (
                "Check the indentation, and put single quotes around text that holds `: ` or "
                "starts with a sign such as `{` or `@`."
            )
        return Problem(self.at(mark.line), f"invalid YAML: {error.problem}. {fix}")

    def at(self, line: int) -> Node:
        return Node(None, self.source, line + self.first_line)

    def build(self, composed: Any, depth: int, key: Node | None = None) -> Node:
        place = key or self.at(composed.start_mark.line)
        if composed in self.seen:
            self.aliased += _BYTES_PER_VALUE + len(composed.value)
            if self.aliased > MAX_ALIAS_BYTES:
                limit = MAX_ALIAS_BYTES // 2**20
                raise Problem(place, f"aliases expand to more than {limit} MiB. Repeat less.")
        self.seen.add(composed)
        if depth > MAX_DEPTH:
            raise too_deep(place)
        if composed.tag.removeprefix(_TAG) not in _KINDS:
            raise Problem(place, f"`!` starts a YAML tag, and tags are not read. {_QUOTE_IT}")
        value: Any
        text = written = None
        if composed.id == "sequence":
            value = [self.build(item, depth + 1) for item in composed.value]
        elif composed.id == "mapping":
            value = self.entries(composed, depth + 1)
        else:
            value, text = self.scalar(composed, place)
            written = self.written(composed)
        return Node(value, self.source, place.line, place.key, text, written)

    def scalar(self, composed: Any, place: Node) -> tuple[Any, str | None]:
        if composed.tag == _TAG + "str" or (composed.style and composed.tag == _UNTAGGED):
            # A character beyond 16 bits is two escapes in JSON, which YAML leaves apart.
            halves = composed.value.encode("utf-16", "surrogatepass")
            return halves.decode("utf-16", "surrogatepass"), None
        if composed.anchor and not composed.value:
            raise Problem(place, f"`&` starts a YAML anchor, and no value follows. {_QUOTE_IT}")
        value = resolve(composed.value)
        if composed.tag == _TAG + "float" and isinstance(value, int):
            value = float(str(value))
        return value, composed.value

    def written(self, composed: Any) -> Written | None:
        start, end = composed.start_mark, composed.end_mark
        if start.line == end.line:
            return None
        lines = self.text[start.index : end.index].split("\n")
        first = start.line + self.first_line
        if composed.style in ("|", ">"):  # the text starts below that sign
            return Written(composed.style, first + 1, tuple(lines[1:]))
        return Written(composed.style or "", first, tuple(lines))

    def entries(self, mapping: Any, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for composed, item in mapping.value:
            key = self.build(composed, depth)
            if isinstance(key.value, dict | list):
                raise Problem(
                    key, f"a value that starts with `{{{{` reads as a mapping. {_QUOTE_IT}"
                )
            name = key.value if key.text is None else key.text
            node = self.build(item, depth, key.named(name))
            if key.text == "<<":
                for base in node.items():
                    merged = base.entries() | merged
            elif own.setdefault(name, node) is not node:
                self.repeats.append(repeated(node, own[name]))
        return merged | own
