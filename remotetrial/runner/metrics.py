"""Turns what a trial writes into reports, in bounded memory whatever it writes.

A report is `{"value": number or dict}`, with an optional `"step"` and `"final": True`. What
cannot be read becomes `{"problem": text}`, and reading goes on.
"""

from __future__ import annotations

import json
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MAX_LINE = 1 << 20
MAX_OUTPUT_LINE = 1 << 16  # lower, because a pattern can take quadratic time on a line
MAX_DEPTH = 32
MAX_PROBLEMS = 5

_COLOUR = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-B])")
_EXPONENT = re.compile(r"[\d.][eE][-+]?\d+(?!\w)")  # with the last character before it


class _Reports:
    """Checks records from one source, and counts its problems."""

    def __init__(self) -> None:
        self._problems = 0

    def problem(self, where: str, what: str) -> list[dict[str, Any]]:
        self._problems += 1
        if self._problems > MAX_PROBLEMS:
            return []
        text = f"{where}: {what}"[:400]
        if self._problems == MAX_PROBLEMS:
            text += " Further problems here are not shown."
        return [{"problem": _encodable(text)}]

    def read(self, where: str, record: object) -> list[dict[str, Any]]:
        """A record is a number, an object with a `value`, or an object of metrics."""
        try:
            fields = _safe(record if isinstance(record, dict) else {"value": record}, MAX_DEPTH)
        except RecursionError:
            return self.problem(where, f"it is nested over {MAX_DEPTH} deep, and was skipped.")
        step = fields.pop("step", None)
        final = fields.pop("final") if isinstance(fields.get("final"), bool) else False
        value = _value(fields)
        if not any(map(_is_number, value.values() if isinstance(value, dict) else [value])):
            return self.problem(where, f"expected a number, but got {_excerpt(value)}.")
        report = {"value": value}
        if _is_number(step) and abs(step) < 2**63 and step == int(step):
            report["step"] = int(step)
        if final:
            report["final"] = True
        if step is not None and "step" not in report:
            return [report, *self.problem(where, f"step {_excerpt(step)} is no whole number.")]
        return [report]


def _value(fields: dict[str, Any]) -> Any:
    if "value" in fields:
        value = fields.pop("value")
        if not fields and not isinstance(value, dict):
            return int(value) if isinstance(value, bool) else value
        fields = {**fields, **(value if isinstance(value, dict) else {"default": value})}
    if isinstance(fields.get("default"), bool):  # NNI counts a boolean as a number
        fields["default"] = int(fields["default"])
    return fields


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _safe(value: Any, depth: int) -> Any:
    """A copy that the wire, SQLite and a terminal can all take."""
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {_encodable(key): _safe(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_safe(item, depth - 1) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(str(value))  # through text, so that 10**400 is infinite and no error
    return _encodable(value) if isinstance(value, str) else value


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _excerpt(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def number_or_text(text: str) -> float | str:
    """Reads a number as a log or a table spells it. Other text is returned as it is."""
    digits = text.strip().replace("\N{MINUS SIGN}", "-").rstrip(".% ")
    if "_" in digits:  # Python would read the name 2024_01 as a number
        return text
    try:
        return int(digits) if len(digits) < 19 and digits.lstrip("+-").isdigit() else float(digits)
    except ValueError:
        return text


class _Lines:
    """Cuts a stream at line ends, and drops lines that are too long."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._dropping = False

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """Yields blocks of whole lines without the last line end, and None for a dropped line."""
        for start in range(0, len(data), self._limit):  # so only a piece's first line can be long
            piece = data[start : start + self._limit]
            first, last = piece.find(b"\n"), piece.rfind(b"\n")
            length = len(self._pending) + (len(piece) if first < 0 else first)
            if length > self._limit and not self._dropping:
                self._dropping = True
                self._pending.clear()
                yield None
            if first < 0:
                if not self._dropping:
                    self._pending += piece
                continue
            if not self._dropping:
                yield bytes(self._pending) + piece[:last]
            elif first < last:
                yield piece[first + 1 : last]
            self._pending = bytearray(piece[last + 1 :])
            self._dropping = False


class LineReader:
    """Reads the JSON lines of REMOTETRIAL_METRICS. An object with an `ask` is passed through."""

    def __init__(self) -> None:
        self._lines = _Lines(MAX_LINE)
        self._reports = _Reports()
        self._number = 0

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        reports = []
        for block in self._lines.feed(data):
            for line in [None] if block is None else block.split(b"\n"):
                self._number += 1
                reports += self._read(line)
        return reports

    def close(self) -> list[dict[str, Any]]:
        return self.feed(b"\n")

    def _read(self, line: bytes | None) -> list[dict[str, Any]]:
        where = f"line {self._number} of REMOTETRIAL_METRICS"
        if line is None:
            return self._reports.problem(
                where, "it is over 1 MiB, and was skipped. Write large data to the output folder."
            )
        text = line.decode("utf-8", "replace").lstrip("\ufeff").strip()
        if not text:
            return []
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            return self._reports.problem(
                where, f'{_excerpt(text)} is not JSON. Write lines such as {{"value": 0.9}}.'
            )
        if isinstance(record, dict) and "ask" in record:
            return [record]
        return self._reports.read(where, record)


class PatternReader:
    """Finds `metric_pattern` in one output stream, line by line."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        named = self._pattern.groupindex.values()
        self._unnamed = [n for n in range(1, self._pattern.groups + 1) if n not in named]
        self._fold = bool(self._pattern.flags & re.IGNORECASE)
        self._needle = _required_text(pattern)
        self._lines = _Lines(MAX_OUTPUT_LINE)
        self._reports = _Reports()
        self._saw_long_line = self._saw_cut = False

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        reports = []
        for block in self._lines.feed(data.replace(b"\r", b"\n")):
            if block is not None:
                for line in filter(self._pattern.search, self._candidates(block)):
                    for match in self._pattern.finditer(line):
                        reports += self._read(match)
            elif not self._saw_long_line:
                self._saw_long_line = True
                reports += self._reports.problem(
                    "metric_pattern", "lines of output over 64 KiB are not searched."
                )
        return reports

    def close(self) -> list[dict[str, Any]]:
        return self.feed(b"\n")

    def _candidates(self, block: bytes) -> list[str]:
        if b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        if not self._needle:
            return block.decode("utf-8", "replace").split("\n")
        haystack = block.lower() if self._fold else block
        lines: list[str] = []
        end = 0
        while True:
            found = haystack.find(self._needle, end)
            if found < 0:
                return lines
            start, end = block.rfind(b"\n", 0, found) + 1, block.find(b"\n", found)
            end = len(block) if end < 0 else end
            lines.append(block[start:end].decode("utf-8", "replace"))

    def _read(self, match: re.Match[str]) -> list[dict[str, Any]]:
        texts = {name: text for name, text in match.groupdict().items() if text}
        if self._pattern.groupindex.keys() <= {"step"}:
            groups = map(match.group, self._unnamed or [0])
            texts["value"] = next(filter(None, groups), "")
        if not any(text for name, text in texts.items() if name != "step"):
            return []  # only optional parts matched
        record = {name: number_or_text(text) for name, text in texts.items()}
        return self._reports.read("metric_pattern", record) + self._cut_short(match)

    def _cut_short(self, match: re.Match[str]) -> list[dict[str, Any]]:
        """Says once that a number was taken without its exponent. It quotes no output."""
        for group in () if self._saw_cut else range(self._pattern.groups + 1):
            if match.group(group) and _EXPONENT.match(match.string, match.end(group) - 1):
                self._saw_cut = True
                return self._reports.problem(
                    "metric_pattern",
                    "it cuts a number short, as in reading 9.5e-01 as 9.5, so values are wrong. "
                    "Match numbers with [-+.0-9eE]+.",
                )
        return []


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


def read_metric_file(path: str) -> Iterator[dict[str, Any]]:
    """Reads `metric_file`: JSON, JSON lines or CSV."""
    from .metric_files import Unreadable, records

    reports = _Reports()
    name = "metric_file " + path.rpartition("/")[2]
    empty = True
    for line, record in records(path):
        empty = False
        where = f"{name}, line {line}" if line else name
        if isinstance(record, Unreadable):
            yield from reports.problem(where, str(record))
        else:
            yield from reports.read(where, record)
    if empty:
        yield from reports.problem(name, "it holds no rows.")
