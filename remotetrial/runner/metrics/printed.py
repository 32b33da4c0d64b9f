"""Finds `metric_pattern` in a trial's two output streams, in the order in which it wrote them."""

from __future__ import annotations

import re

from .lines import Lines
from .patterns import Found, Pattern
from .reports import Checker, counted, excerpt, may_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from ..protocol import Entry


MAX_OUTPUT_LINE = 1 << 16  # a pattern can take quadratic time on a line
STREAMS = ("stderr", "stdout")  # where the order is unknown, results are likelier on the second

_WHERE = "metric_pattern"
_BUFFER = 4096  # a write of this size may end in the middle of a number
_COLOUR = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-B])")
_FIRST_LINE = re.compile(rb"[\r\n]*[^\r\n]*\n?")
_PREFIX = re.compile(r"(?<![\w/])[A-Za-z][\w/]*[_/]\Z")
_WORD_BEFORE = re.compile(r"(?<![^\s|,;(\[{])[A-Za-z][\w'/@.-]* ?\Z")
_HELD_OUT = re.compile(r"(?i)(?:val(?:id(?:ation)?)?|test(?:ing)?|eval|dev)[ .-]")
# Rich draws a bar once, at its end, where the output is no terminal. It wraps in the last column.
_RICH_BAR = re.compile(r"Epoch [1-9]\d*/\d+ +\u2501| {40,}\S")
_SPLIT = re.compile(r"(?i)\b(?:train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|eval|dev)\b")
_RANK = re.compile(
    r"(?i)\brank[\s=:_#]{0,2}\d+|(?<=\[)(?:gpu|cuda|worker|proc[a-z]*)[ :_]?\d+(?=\])"
    r"|^(?:gpu|worker|process) ?\d+(?=:)"
)


class _Stream:
    def __init__(self) -> None:
        self.lines = Lines(MAX_OUTPUT_LINE)
        self.may_be_cut = False
        self.taken: list[Entry] = []  # what was reported of the line that has not ended
        self.drawn: list[Entry] = []  # what the progress bar showed last
        self.latest: list[float] = []  # the numbers that count, of its latest report with any


class PrintedReader:
    """Finds reports in what a trial prints.

    A line that starts after `\\r` is a progress bar's. It counts from when it was written.
    """

    def __init__(self, patterns: Iterable[str], metric: str | None, summary: str = "last") -> None:
        self._patterns = list(map(Pattern, patterns))
        self._metric = metric
        self._order_matters = summary == "last"
        self._streams = {name: _Stream() for name in STREAMS}
        self._checker = Checker()
        self._last: Entry | None = None
        # The words that set matches apart, by kind, pattern and metric.
        self._labels: dict[tuple[str, int, str], set[str]] = {}
        self._doubts: dict[str, str] = {}  # by topic; a later report clears some
        self._has_counted = False
        self._split_doubt = ""  # about the line just read; it holds only if that line is news

    def feed(self, chunks: Mapping[str, bytes], first: str | None = None) -> list[Entry]:
        """`chunks` came together, by stream. Of their order, only who began may be known."""
        active = [name for name in STREAMS if self._may_match(name, chunks.get(name, b""))]
        reports = []
        for name in STREAMS:
            if set(active) - {name}:
                reports += self._take_open_line(name)
        if len(active) < 2:
            return reports + [each for name in chunks for each in self._feed(name, chunks[name])]
        rest = dict(chunks)
        if first and (line := _FIRST_LINE.match(chunks[first])):
            reports += self._feed(first, line[0]) + self._take_open_line(first)
            rest[first] = chunks[first][line.end() :]
        return reports + self.feed_unordered({name: [rest[name]] for name in STREAMS})

    def feed_unordered(self, pieces: Mapping[str, Iterable[bytes]]) -> list[Entry]:
        """For output of which it is not known which stream's came later."""
        reports = []
        for name in STREAMS:
            self._streams[name].latest = []
            for piece in pieces[name]:
                reports += self._feed(name, piece)
            reports += self._take_open_line(name)
        on_stderr, on_stdout = (self._streams[name].latest for name in STREAMS)
        if self._order_matters and on_stderr and on_stdout and repr(on_stderr) != repr(on_stdout):
            self._doubts["order"] = (
                f"it matches {on_stdout[-1]} on standard output and {on_stderr[-1]} on standard "
                "error, and it is not known which came last. The first of them counts. Make the "
                "pattern match only the line that you mean."
            )
        return reports

    def close(self) -> list[Entry]:
        reports = [each for name in STREAMS for each in self._feed(name, b"\n")]
        for topic, text in self._doubts.items():
            # The order cannot be worked out again from the logs, so its doubt is kept apart.
            doubt: Entry = {"problem": f"{_WHERE}: {text}"}
            reports.append({**doubt, "source": "order"} if topic == "order" else doubt)
        return reports

    def _may_match(self, name: str, data: bytes) -> bool:
        return bool(data and self._candidates(bytes(self._streams[name].lines.pending) + data))

    def _feed(self, name: str, data: bytes) -> list[Entry]:
        stream, reports = self._streams[name], []
        if data:
            stream.may_be_cut = len(data) >= _BUFFER
        data = data.replace(b"\r", b"\n\r")
        end = data.find(b"\n") + 1 if stream.taken else 0
        for piece, ends_the_open_line in ((data[:end], True), (data[end:], False)):
            for block in stream.lines.feed(piece):
                if block is None:
                    self._doubts["long"] = "lines of output over 64 KiB are not searched."
                for line in self._candidates(block or b""):
                    reports += self._new(stream, line, self._read(line))
            if ends_the_open_line and end:
                stream.taken = []
        return reports

    def _take_open_line(self, name: str) -> list[Entry]:
        """Reads the line that has not ended, because the other stream is about to report."""
        stream = self._streams[name]
        lines = [] if stream.may_be_cut else self._candidates(bytes(stream.lines.pending))
        if not lines:
            return []
        found = self._read(lines[0])
        reports = self._new(stream, lines[0], found)
        stream.taken = found
        return reports

    def _new(self, stream: _Stream, line: str, found: list[Entry]) -> list[Entry]:
        """Leaves out what was taken early, and a bar that is only drawn again after other news."""
        reports = [
            report for at, report in enumerate(found) if stream.taken[at : at + 1] != [report]
        ]
        if found and line.startswith("\r"):
            reports = [each for each in reports if each not in stream.drawn or each == self._last]
            stream.drawn = found
        for report in reports:
            self._last = report
            if numbers := counted(report, self._metric):
                stream.latest = numbers
                self._doubts.pop("order", None)
                self._doubts.pop("missed", None)
                if self._order_matters:
                    self._doubts.pop("split", None)
                if self._split_doubt:
                    self._doubts["split"] = self._split_doubt
                self._note_lone_bar(line)
        return [report.copy() for report in reports]

    def _note_lone_bar(self, line: str) -> None:
        self._doubts.pop("bar", None)
        if not (self._order_matters or self._has_counted) and _RICH_BAR.match(line):
            self._doubts["bar"] = (
                "its only match seems to be in a progress bar that is printed once, at the end. So "
                "this is the last epoch's value, and not the best. Use `metric_file`."
            )
        self._has_counted = True

    def _candidates(self, block: bytes) -> list[str]:
        """The lines that hold some pattern's plain text, without their colours."""
        if b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        if not all(pattern.needle for pattern in self._patterns):
            return block.decode("utf-8", "replace").split("\n") if block else []
        spans = set()
        for pattern in self._patterns:
            haystack, end = block.lower() if pattern.ignores_case else block, 0
            while (at := haystack.find(pattern.needle, end)) >= 0:
                end = block.find(b"\n", at)
                end = len(block) if end < 0 else end
                spans.add((block.rfind(b"\n", 0, at) + 1, end))
        return [block[start:end].decode("utf-8", "replace") for start, end in sorted(spans)]

    def _read(self, line: str) -> list[Entry]:
        line = line.lstrip("\r")
        matches, self._split_doubt = [], ""
        for index, pattern in enumerate(self._patterns):
            matches += [(found.start, index, found) for found in pattern.find(line)]
        if not matches and any(self._is_missed(pattern, line) for pattern in self._patterns):
            self._doubts["missed"] = (
                f"it cannot read the number in {excerpt(line.strip())}, and no later line matches. "
                "`{{name}}` in a pattern reads most ways of printing a number."
            )
        reports = []
        for _, index, found in sorted(matches, key=lambda match: match[:2]):
            self._note_doubts(index, found, line)
            reports += self._checker.read(_WHERE, found.values)
        if len(matches) > 1 and not (self._split_doubt or "prefix" in self._doubts):
            self._note_neighbours(line, matches)
        return reports

    def _note_neighbours(self, line: str, matches: list[tuple[int, int, Found]]) -> None:
        """Notices one pattern matching behind different words of a line, as in XGBoost's log."""
        words: dict[tuple[int, str], dict[str, str]] = {}  # by pattern and metric
        for start, index, found in matches:
            before = _WORD_BEFORE.search(line, max(0, start - 40), start)
            word = before[0] if before else ""
            own = re.split(r"(?<=\S)[\s=:]", line[start : start + 20])[0]
            for name in filter(self._may_count, found.values):
                words.setdefault((index, name), {})[word] = f"`{word}{own}`"
        for seen in words.values():
            *others, last = seen
            # When the last report counts, it is fine for others to come before the held-out one.
            if others and not (self._order_matters and _HELD_OUT.fullmatch(last)):
                self._doubt_split(f"{seen[others[0]]} and {seen[last]}")

    def _may_count(self, name: str) -> bool:
        """Whether this value of a match could become the trial's."""
        return name != "step" and may_count(None if name == "value" else name, self._metric)

    def _doubt_split(self, both: str) -> None:
        self._split_doubt = f"it matches {both} alike. Put the word that you mean into it."

    def _is_missed(self, pattern: Pattern, line: str) -> bool:
        counts = not pattern.names or any(may_count(name, self._metric) for name in pattern.names)
        return counts and pattern.nearly_matches(line)

    def _note_doubts(self, index: int, found: Found, line: str) -> None:
        for name, value in found.values.items():
            if not self._may_count(name):
                continue
            if name in found.doubts:
                self._doubts.setdefault("spelling", found.doubts[name])
            elif isinstance(value, str) and self._metric and len(found.values) > 1:
                self._doubts["text"] = f"`{name}` was {excerpt(value)}, which is no number."
            self._note_labels(index, name, found, line)

    def _note_labels(self, index: int, name: str, found: Found, line: str) -> None:
        """Notices when one pattern matches two metrics, or the lines of two processes."""

        def differing(kind: str, label: str) -> str | None:
            seen = self._labels.setdefault((kind, index, name), set())
            if len(seen) < 4:
                seen.add(label)
            if len(seen) < 2:
                return None
            word = re.split(r"[\s=:]", line[found.start :])[0][:20] if kind == "prefix" else ""
            return " and ".join(f"`{each}{word}`" for each in sorted(seen))

        prefix = _PREFIX.search(line, max(0, found.start - 40), found.start)
        if both := differing("prefix", prefix[0] if prefix else ""):
            self._doubts["prefix"] = (
                f"it matches {both} alike. Make it match only the one that you mean; `\\b` starts "
                "a word."
            )
        if (rank := _RANK.search(line)) and (both := differing("rank", rank[0])):
            first = min(self._labels["rank", index, name])
            self._doubts["rank"] = (
                f"it matches the lines of {both} alike. To choose, begin it with `{first}\\b.*`."
            )
        if splits := _SPLIT.findall(line, 0, found.start):
            both = differing("split", splits[-1].lower())
            # When the last report counts, it is fine for training's lines to come before it.
            if both and (not self._order_matters or splits[-1].lower().startswith("train")):
                self._doubt_split(f"the lines of {both}")
