"""Which paths of the code folder the ignore files keep back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import attrs


@attrs.frozen
class _Rule:
    base: str  # the folder of its file, with a final slash; empty at the top
    text: str
    regex: re.Pattern[str]
    ignores: bool
    file: str


class Ignore:
    """The last rule that matches decides. A folder's own ignore files apply below it."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.files = [root / name for name in names]  # those that were read, or would have been
        self._root = root
        self._names = names
        self._rules: list[list[_Rule]] = [[] for _ in names]  # a later name outranks an earlier

    def enter(self, base: str, present: set[str]) -> None:
        """Reads the ignore files of one folder, whose entries are `present`."""
        for name, rules in zip(self._names, self._rules, strict=True):
            if name in present or (not base and (self._root / name).is_file()):
                self.files.append(self._root / base / name)
                rules += _read(self._root / base / name, base, name)

    def culprit(self, path: str) -> str | None:
        """The ignore file that keeps this path back. A folder's path ends in a slash."""
        for rules in reversed(self._rules):
            for rule in reversed(rules):
                if path.startswith(rule.base) and rule.regex.search(path[len(rule.base) :]):
                    return rule.base + rule.file if rule.ignores else None
        return None

    def reaches_into(self, folder: str) -> bool:
        """Whether a `!` rule names something inside this ignored folder. Git would not look."""
        return any(
            not rule.ignores and (rule.base + rule.text.lstrip("!/")).startswith(folder)
            for rules in self._rules
            for rule in rules
        )


def matcher(patterns: Sequence[str]) -> Ignore:
    """Rules given as text, in the same syntax. `culprit` then tells whether a path matches."""
    chosen = Ignore(Path(), ())
    chosen._rules = [_compile(patterns, "", "patterns")]
    return chosen


def _read(path: Path, base: str, name: str) -> list[_Rule]:
    try:
        data = path.read_bytes()
    except OSError:
        return []
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return _compile(data.decode(encoding, "replace").splitlines(), base, name)


def _compile(lines: Sequence[str], base: str, name: str) -> list[_Rule]:
    from pathspec import GitIgnoreSpec

    rules = []
    for line in lines:
        try:
            patterns = GitIgnoreSpec.from_lines([line]).patterns
        except (ValueError, re.error):  # Git skips a malformed line too
            continue
        for pattern in patterns:
            if pattern.include is not None and (regex := getattr(pattern, "regex", None)):
                rules.append(_Rule(base, line, regex, pattern.include, name))
    return rules
