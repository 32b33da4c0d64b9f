"""Values that remember where they were written, so that each complaint can name the place."""

from __future__ import annotations

import contextlib
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from ..errors import ConfigError

MAX_DEPTH = 64
MAX_RANGE = 1_000_000
MAX_ERRORS = 50


class Problem(Exception):
    """One fault in the input. A `Report` collects them, so that all are shown together."""

    def __init__(self, node: Node, text: str) -> None:
        super().__init__(node.where + text)
        self.position = (node.source.rank, node.source.label, node.line)


@attrs.define
class Report:
    """What one reading found. As a context manager, it raises all the problems as one error."""

    problems: list[Problem] = attrs.field(factory=list)
    notes: dict[str, str] = attrs.field(factory=dict)  # by topic

    def __enter__(self) -> Report:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Problem):
            self.problems.append(error)
        elif error is not None:
            return
        if self.problems:
            ordered = sorted(self.problems, key=lambda problem: problem.position)
            lines = list(dict.fromkeys(map(str, ordered)))
            if len(lines) > MAX_ERRORS:
                lines[MAX_ERRORS:] = [f"... and {len(lines) - MAX_ERRORS} more."]
            raise ConfigError("\n".join(lines)) from None


@attrs.frozen(eq=False)
class Source:
    """A file, one `--set`, a run's stored config, or the keywords of a Python call."""

    report: Report
    label: str = ""
    folder: Path = Path()  # where relative paths start
    rank: int = 0  # a later `--set` beats an earlier one, and any beats the file
    stored: bool = False  # the paths that it names may be gone by now


@attrs.frozen
class Written:
    """The lines of a YAML text that spans several, before YAML joined or unescaped them."""

    style: str  # `|`, `>`, a quote, or empty for plain text
    first_line: int
    lines: tuple[str, ...]


@attrs.frozen(eq=False)
class Node:
    """A scalar, a list of nodes, or a dict of nodes."""

    value: Any
    source: Source
    line: int = 0
    key: str = ""  # as the user spelled it
    text: str | None = None  # an unquoted scalar as written: `1.10` is not `1.1` in a password
    written: Written | None = None

    @property
    def where(self) -> str:
        label = self.source.label
        return f"{label}:{self.line}: " if self.line else f"{label}: " if label else ""

    @property
    def shown(self) -> str:
        if isinstance(self.value, dict | list):
            kind = "mapping" if isinstance(self.value, dict) else "list"
            return f"a {kind}" if self.value else f"an empty {kind}"
        if self.value in ("", None) and not self.text:
            return "empty"
        return quoted(self.text or str(self.value))

    def holding(self, value: Any) -> Node:
        """Another value in this node's place. Plain values inside it get this place too."""
        if isinstance(value, Node):
            return value
        if isinstance(value, dict):
            value = {key: self.named(key).holding(item) for key, item in value.items()}
        elif isinstance(value, list):
            value = [self.holding(item) for item in value]
        return Node(value, self.source, self.line, self.key)

    def named(self, key: str) -> Node:
        return Node(self.value, self.source, self.line, key, self.text, self.written)

    def items(self) -> list[Node]:
        """The list's items. A single value is a list of one."""
        if isinstance(self.value, list):
            return [item.named(self.key) for item in self.value]
        return [self]

    def entries(self) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            raise self.must_be("a mapping of `key: value` pairs")
        return self.value

    def must_be(self, expected: str, fix: str = "") -> Problem:
        subject = quoted(self.key) if self.key else "the content"
        return Problem(self, f"{subject} must be {expected}, not {self.shown}. {fix}".rstrip())

    def complain(self, text: str) -> None:
        """Records a problem, and lets the reading go on."""
        self.source.report.problems.append(Problem(self, text))

    def note(self, text: str, topic: str = "") -> None:
        """Records a remark that stops nothing. Of those on one `topic`, the first is kept."""
        self.source.report.notes.setdefault(topic or self.where + text, self.where + text)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Records a problem raised in the block, and goes on after the block."""
        try:
            yield
        except Problem as problem:
            self.source.report.problems.append(problem)


def from_python(value: Any, source: Source, key: str = "", depth: int = 0) -> Node:
    here = Node(None, source, key=key)
    if depth > MAX_DEPTH:
        raise too_deep(here)
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's arrays and scalars
        value = value.tolist()
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, range) and value[MAX_RANGE:]:
        raise Problem(here, f"{quoted(key)} is too long to list. Write {{'int': [low, high]}}.")
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, Mapping):
        value = {str(k): from_python(v, source, str(k), depth + 1) for k, v in value.items()}
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
        value = [from_python(item, source, key, depth + 1) for item in value]
    return Node(value, source, key=key)


def too_deep(node: Node) -> Problem:
    return Problem(node, f"values are nested more than {MAX_DEPTH} deep. Flatten them.")


def repeated(node: Node, first: Node) -> Problem:
    earlier = "" if first.key == node.key else f" as {quoted(first.key)}"
    earlier += f" on line {first.line}" if first.line else ""
    return Problem(node, f"{quoted(node.key)} is already set{earlier}. Keep one of the two.")


def fold(key: str) -> str:
    """The form in which keys are compared: without case, width, `_` and `-`."""
    return unicodedata.normalize("NFKC", key).strip().lower().replace("_", "").replace("-", "")


def quoted(text: str) -> str:
    text = text if len(text) <= 60 else text[:57] + "..."
    return f"`{text if text.isprintable() else repr(text)[1:-1]}`"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = map(quoted, names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def unknown(what: str, name: str, known: Iterable[str], otherwise: str = "") -> str:
    """The complaint about `name`, with the nearest of the `known` names or else all of them."""
    import difflib

    spellings = {fold(spelling): spelling for spelling in known}
    opening = f"unknown {what} {quoted(name)}"
    meant = fold(name[:100]).replace("regexp", "regex").replace("regex", "pattern")
    if meant in ("parameters", "params", "hyperparameters") and "space" in spellings:
        meant = "space"
    if near := difflib.get_close_matches(meant, spellings, n=1, cutoff=0.7):
        return f"{opening}; did you mean `{spellings[near[0]]}`?"
    return f"{opening}. " + (otherwise or f"Use {listed(spellings.values(), 'or')}.")
