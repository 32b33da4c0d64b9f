"""Which paths the rules of `.gitignore` syntax name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from ..config.files import as_text

_END = "/\0"  # no file has such a name


@attrs.frozen
class _Rule:
    base: str  # the folder of its file, with a final slash; empty at the top
    text: str
    regex: re.Pattern[str]
    ignores: bool
    folders_only: bool
    file: str

    def names(self, path: str) -> bool:
        """The path itself, not a folder above it. A folder's path ends in a slash."""
        if not path.startswith(self.base) or (self.folders_only and not path.endswith("/")):
            return False
        return bool(self.regex.search(path[len(self.base) :].removesuffix("/") + _END))

    def brings_back_from(self, folder: str) -> bool:
        return not self.ignores and (self.base + self.text.lstrip("!/")).startswith(folder)


class Ignore:
    """The ignore rules of a code folder. The last rule that names a path decides."""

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

    def culprit(self, path: str, of_folder: str | None) -> str | None:
        """The ignore file that keeps this path back.

        `of_folder` is the one that keeps its folder back. Only a `!` rule that spells that folder
        out overrules it.
        """
        folder = path[: path.rfind("/", 0, -1) + 1]
        for rules in reversed(self._rules):
            for rule in reversed(rules):
                if not rule.names(path):
                    continue
                if rule.ignores:
                    return rule.base + rule.file
                if not of_folder or rule.brings_back_from(folder):
                    return None
        return of_folder

    def reaches_into(self, folder: str) -> bool:
        """Whether a `!` rule names something inside this ignored folder. Git would not look."""
        return any(rule.brings_back_from(folder) for rules in self._rules for rule in rules)


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """For choosing files: the last pattern that names a file, or a folder above it, decides."""
    rules = _compile([re.sub(r"^(!?)\./", r"\1/", each) for each in patterns], "", "")

    def is_chosen(path: str) -> bool:
        line = [path, *(path[: found.end()] for found in re.finditer("/", path))]
        return next((rule.ignores for rule in reversed(rules) if any(map(rule.names, line))), False)

    return is_chosen


def _read(path: Path, base: str, name: str) -> list[_Rule]:
    try:
        data = path.read_bytes()
    except OSError:
        return []
    return _compile(as_text(data).splitlines(), base, name)


def _compile(lines: Sequence[str], base: str, name: str) -> list[_Rule]:
    """Makes a regex of each line with pathspec, whose own matching differs from Git's on folders.

    There a pattern also matches all below a folder, so `!configs/` in one file would bring back a
    `configs/.env` that another ignores. Ending both patterns and paths with `_END` rules that out.
    """
    from pathspec import GitIgnoreSpec

    rules = []
    for line in lines:
        text = re.sub(r"(?<!\\) +$", "", line)
        ignores, folders_only = not text.startswith("!"), text.endswith("/")
        glob = text.removeprefix("!").removesuffix("/")
        if not glob or text.startswith("#"):
            continue
        glob = "/" + (glob.removeprefix("/") if "/" in glob else f"**/{glob}")
        glob += "/*" if glob.endswith("/**") else ""
        try:
            [pattern] = GitIgnoreSpec.from_lines([glob + _END]).patterns
        except (ValueError, re.error):  # Git skips a malformed line too
            continue
        if regex := getattr(pattern, "regex", None):
            rules.append(_Rule(base, text, regex, ignores, folders_only, name))
    return rules
