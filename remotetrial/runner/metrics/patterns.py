"""One `metric_pattern`: what its `{{name}}` stands for, and the numbers that it finds in a line.

A pattern with plain groups is made safe as well. Each group also matches NaN and infinity, so that
a trial that diverged does not keep its last good value. A group that catches a part of a number
gives the whole of it.
"""

from __future__ import annotations

import re
import sys

from . import numbers
from .numbers import number_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_PLACEHOLDER = r"\{\{\s*(?P<name>[^\W\d][^{}]*?)\s*\}\}"
_TOKEN = re.compile(
    r"\\.|(?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])|\(\?[#(][^)]*\)"
    rf"|{_PLACEHOLDER}|(?P<group>\(\?P<(?P<group_name>\w+)>|\((?!\?))",
    re.DOTALL,
)
_LOOKBEHIND = re.compile(r"(?:\(\?[a-zA-Z]+\))?\(\?<=(?:\\.|[^)\\])*\)")
_WILDCARD_AT_END = re.compile(r"(?:^(?:\(\?[a-zA-Z]+\))?|(?<!\\)(?:[*+]\??|\.))\(*\Z")
_ODD_WORD = r"[ \t]*(?:[^\s\d]{0,20}\d\S*|None|null|N/A)"  # it stands where a number should
_DIVERGED = rf"[ \t]*{numbers.wrapped(numbers.NOT_FINITE, numbers.NOT_FINITE)}"
_NUMBER_CHARACTERS = re.compile(rf"[-+\u2212\d.,eE{numbers.SEPARATORS}]*\Z")
_BARE = re.compile(rf"(?<![\w.-]){numbers.BARE}|(?<![\d.])(?![-+]){numbers.BARE}")
_LEFT_OVER = re.compile(r"[\WeE]*")  # of a group such as `\S+`, after its number
_MULTIPLIER = re.compile(r"[kKMGB]\b")


class Found:
    """One match: its values by name, `step` among them, and a doubt for some of the names."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.values: dict[str, float | str] = {}
        self.doubts: dict[str, str] = {}


class _Group:
    """One capturing group of a pattern.

    `name` is None for an unnamed group. After a wildcard it may begin inside a number.
    """

    def __init__(self, name: str | None, before: str, *, is_placeholder: bool) -> None:
        self.name = name
        self.is_placeholder = is_placeholder
        self.follows_wildcard = bool(_WILDCARD_AT_END.search(before))
        self.spans_commas = True


class Pattern:
    """One compiled `metric_pattern`.

    Raises `re.error` for text that is no pattern. `names` are the metrics that it names.
    """

    def __init__(self, text: str) -> None:
        self._groups: list[_Group] = []
        plain = self._rewrite(text, lambda _: "(.)", "")
        if not re.compile(plain).groups:  # the whole match is the number
            split = _LOOKBEHIND.match(text)
            if split:
                text = f"{split[0]}({text[split.end() :]})"
        self._regex = self._compile(text, _placeholder, _DIVERGED)
        self._near = self._compile(text, _lax_placeholder, _ODD_WORD)
        self._has_comma = "," in re.sub(r"\[[^\]]*\]|\{[\d,]*\}", "", plain)
        if len(self._groups) != self._regex.groups:
            raise re.error("a bracket stands in a comment")
        named = (group.name for group in self._groups if group.name not in (None, "step"))
        self.names = list(dict.fromkeys(filter(None, named)))
        self.ignores_case = bool(self._regex.flags & re.IGNORECASE)
        self.needle = _required_text(plain)

    def _compile(self, text: str, fill: Callable[[_Group], str], also: str) -> re.Pattern[str]:
        try:
            return re.compile(self._rewrite(text, fill, also))
        except re.error:  # a group inside a lookbehind must keep its width
            return re.compile(self._rewrite(text, fill, ""))

    def _rewrite(self, text: str, fill: Callable[[_Group], str], also: str) -> str:
        """`fill` gives each placeholder's expression. Each plain group matches `also` too."""
        groups = self._groups = []
        is_verbose = re.match(r"\(\?[a-zA-Z]*x", text)

        def replace(token: re.Match[str]) -> str:
            before, after = text[: token.start()], text[token.end() :]
            if token["set"] and (inside := re.search(_PLACEHOLDER, token["set"])):
                raise re.error(f"{inside[0]} stands inside [...], which is a set of characters")
            if is_verbose and re.search(r"(?<![\\\[])#[^\n]*\Z", before):
                return token[0]
            if token["name"]:
                groups.append(group := _Group(token["name"], before, is_placeholder=True))
                # In `{{a}},{{b}}` the comma parts two numbers, and is never inside one.
                group.spans_commas = not (before[-1:] == "," or re.match(r",[{(\\\[]", after))
                return fill(group)
            if token["group"]:
                groups.append(_Group(token["group_name"], before, is_placeholder=False))
                if also and token["group_name"] != "step":
                    return f"{token[0]}(?<![A-Za-z_]){also}|"
            return token[0]

        return _TOKEN.sub(replace, text)

    def find(self, line: str) -> Iterator[Found]:
        read_to = 0  # a widened number may reach over the matches that follow
        for match in self._regex.finditer(line):
            found = Found(match.start())
            for index, group in self._matched(match):
                name = group.name or "value"
                if match.end(index) > read_to and name not in found.values:
                    read_to = self._read(match, index, group, name, found)
            if found.values.keys() - {"step"}:
                yield found

    def nearly_matches(self, line: str) -> bool:
        """Whether the line would match if it had a number that we can read in its place."""
        return bool(re.search(b"[A-Za-z]", self.needle) and self._near.search(line))

    def _matched(self, match: re.Match[str]) -> list[tuple[int, _Group]]:
        """The groups that give a value. Unnamed ones do so only where no metric is named."""
        groups = list(enumerate(self._groups, 1))
        if self.names:
            groups = [(index, group) for index, group in groups if group.name]
        elif all(group.name for _, group in groups):
            groups.insert(0, (0, _Group(None, "", is_placeholder=False)))
        return [(index, group) for index, group in groups if match[index]]

    def _read(
        self, match: re.Match[str], index: int, group: _Group, name: str, found: Found
    ) -> int:
        """Adds one group's value to `found`, and returns where it ends in the line."""
        line, (start, end) = match.string, match.span(index)
        caught = start = end - len(match[index].lstrip())
        spans = [match.span(other) for other in range(1, len(self._groups) + 1)]
        if group.follows_wildcard:
            floor = max((stop for _, stop in spans if stop <= start), default=0)
            start = _start_of_number(line, start, floor if group.spans_commas else start)
        limit = min((begin for begin, _ in spans if begin >= end), default=len(line))
        ends_at_its_comma = self._has_comma and line.startswith(",", end) and end < match.end()
        number = number_at(line, start, end if group.is_placeholder or ends_at_its_comma else limit)
        if number is None or not _LEFT_OVER.fullmatch(line[number.end : end]):
            found.values[name] = match[index]
            return end
        found.values[name] = number.value
        if number.doubt:
            found.doubts[name] = number.doubt
        elif "," in line[start:caught]:
            found.doubts[name] = f"{line[start : number.end]} was read as one number."
        elif number.end >= match.end() and (suffix := _MULTIPLIER.match(line, number.end)):
            spelling = line[start : suffix.end()]
            found.doubts[name] = f"{spelling} was read as {number.value}, without its {suffix[0]}."
        return max(end, number.end)


def _placeholder(group: _Group) -> str:
    number = numbers.wrapped(numbers.BARE if group.spans_commas else numbers.NO_COMMAS)
    # After a wildcard, the 1 of `f1` is no number. After a label, a number may be padded.
    before = r"(?<![\w.])" if group.follows_wildcard else r"[ \t]*"
    return f"(?:{before}({number})%?)"


def _lax_placeholder(group: _Group) -> str:
    return f"({numbers.BARE})" if group.name == "step" else f"({_ODD_WORD})"


def _start_of_number(line: str, inside: int, floor: int) -> int:
    """Where the number that covers the position `inside` begins, but not before `floor`."""
    run = _NUMBER_CHARACTERS.search(line, max(floor, inside - 40), inside)
    for number in _BARE.finditer(line, run.start() if run else inside):
        if number.end() > inside:
            return min(inside, number.start())
    return inside


def _required_text(pattern: str) -> bytes:
    """The longest plain text that every match holds, in lower case if case is ignored.

    Looking for it first is far quicker than trying the pattern on each line. It is empty when
    there is none, and when Python's parser of patterns, which is private, has changed.
    """
    runs = [""]

    def walk(items: Any) -> None:
        for operation, argument in items:
            if operation.name == "LITERAL" and 32 <= argument < 127:
                runs[-1] += chr(argument)
            elif operation.name == "SUBPATTERN" and not argument[1]:  # a group that sets no flags
                walk(argument[3])
            else:
                runs.append("")

    try:
        walk((sys.modules.get("re._parser") or sys.modules["sre_parse"]).parse(pattern))
    except (AttributeError, LookupError, TypeError, ValueError):
        return b""
    text = max(runs, key=len).encode()
    return text.lower() if re.compile(pattern).flags & re.IGNORECASE else text
