"""YAML to nodes. It builds on the parser's events, so that limits apply before memory is spent."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Generator, Iterator
from typing import Any

import attrs
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from .nodes import MAX_DEPTH, Node, Problem, Source, Written, repeated, too_deep
from .scalars import resolve
from .yaml_spacing import tidy

MAX_ALIAS_BYTES = 4 * 2**20
_BYTES_PER_VALUE = 16

_TAG = "tag:yaml.org,2002:"
_TAGS = {
    None,
    "!",
    *(_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")),
}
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


@attrs.frozen
class _Anchor:
    node: Node
    size: int
    height: int


class _Builder:
    def __init__(self, text: str, source: Source, first_line: int) -> None:
        self.text, self.source, self.first_line = text, source, first_line
        self.anchors: dict[str, _Anchor] = {}
        self.repeats: list[Problem] = []
        self.size = self.aliased = self.deepest = 0
        self.root = Node(None, source)
        with contextlib.closing(self.parse()) as self.events:
            for event in self.events:
                if isinstance(event, events.NodeEvent):
                    node = self.build(event, 0)
                    if node.value is None:
                        continue
                    if self.root.value is not None:
                        raise Problem(node, "a second document starts here. Remove the `---`.")
                    self.root = node

    def parse(self) -> Generator[Any, None, None]:
        yaml = YAML(typ="safe", pure=True)
        try:
            yield from yaml.parse(self.text)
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

    def build(self, event: Any, depth: int, key: Node | None = None) -> Node:
        place = key or self.at(event.start_mark.line)
        if isinstance(event, events.AliasEvent):
            return self.expand(event, depth, place)
        if depth > MAX_DEPTH:
            raise too_deep(place)
        if event.tag not in _TAGS:
            raise Problem(place, f"`!` starts a YAML tag, and tags are not read. {_QUOTE_IT}")
        size, deepest = self.size, self.deepest
        self.size += _BYTES_PER_VALUE
        self.deepest = depth
        value: Any
        text = written = None
        if isinstance(event, events.SequenceStartEvent):
            value = [self.build(item, depth + 1) for item in self.members()]
        elif isinstance(event, events.MappingStartEvent):
            value = self.entries(depth + 1)
        else:
            value, text = self.scalar(event, place)
            written = self.written(event)
        node = Node(value, self.source, place.line, place.key, text, written)
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(node, self.size - size, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return node

    def scalar(self, event: Any, place: Node) -> tuple[Any, str | None]:
        self.size += len(event.value)
        if event.tag in ("!", _TAG + "str") or (event.style and not event.tag):
            # A character beyond 16 bits is two escapes in JSON, which YAML leaves apart.
            halves = event.value.encode("utf-16", "surrogatepass")
            return halves.decode("utf-16", "surrogatepass"), None
        if event.anchor and not event.value:
            raise Problem(place, f"`&` starts a YAML anchor, and no value follows. {_QUOTE_IT}")
        value = resolve(event.value)
        if event.tag == _TAG + "float" and isinstance(value, int):
            value = float(str(value))
        return value, event.value

    def written(self, event: Any) -> Written | None:
        start, end = event.start_mark, event.end_mark
        if start.line == end.line:
            return None
        lines = self.text[start.index : end.index].split("\n")
        first = start.line + self.first_line
        if event.style in ("|", ">"):  # the text starts below that sign
            return Written(event.style, first + 1, tuple(lines[1:]))
        return Written(event.style or "", first, tuple(lines))

    def expand(self, event: Any, depth: int, place: Node) -> Node:
        anchor = self.anchors.get(event.anchor)
        if anchor is None:
            raise Problem(place, f"`*` starts a YAML alias, and no anchor matches it. {_QUOTE_IT}")
        self.size += anchor.size
        self.aliased += anchor.size
        self.deepest = max(self.deepest, depth + anchor.height)
        if self.deepest > MAX_DEPTH:
            raise too_deep(place)
        if self.aliased > MAX_ALIAS_BYTES:
            limit = MAX_ALIAS_BYTES // 2**20
            raise Problem(place, f"aliases expand to more than {limit} MiB. Repeat less.")
        return attrs.evolve(anchor.node, line=place.line, key=place.key)

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            yield event

    def entries(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self.members():
            key = self.build(event, depth)
            if isinstance(key.value, dict | list):
                raise Problem(
                    key, f"a value that starts with `{{{{` reads as a mapping. {_QUOTE_IT}"
                )
            name = key.value if key.text is None else key.text
            node = self.build(next(self.events), depth, key.named(name))
            if key.text == "<<":
                for base in node.items():
                    merged = base.entries() | merged
            elif own.setdefault(name, node) is not node:
                self.repeats.append(repeated(node, own[name]))
        return merged | own
