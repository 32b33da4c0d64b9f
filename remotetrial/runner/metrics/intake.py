"""Joins the records of a trial's readers into one stream: thinned, and without secrets."""

from __future__ import annotations

import json
from collections import Counter

from ..redaction import Redactor
from .reports import counted, numbers_in
from .thinning import Thinner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..wire import Message

MOST_REPORTS, MOST_REPORT_BYTES = 100_000, 4 << 20  # further ones are thinned
_THINNED = (
    "it reports very often, so from now on only each metric's latest, lowest and highest report "
    "is kept, ten times a second."
)


class Intake:
    """Gives JSON lines. `warnings` holds each problem so far, after the name of its source."""

    def __init__(self, secrets: list[str], metric: str | None) -> None:
        self.warnings: list[tuple[str, str]] = []
        self.counted = 0  # reports with a number that may be the trial's value
        self.redactor = Redactor(secrets)
        self._metric = metric
        self._reports = self._bytes = 0
        self._steps: Counter[str] = Counter()  # reports that were not final, by source
        self._thinners: dict[str, Thinner] = {}

    def add(self, records: Iterable[Message], source: str) -> bytes:
        """`source` is for the records that do not name their own."""
        lines = []
        for record in records:
            if "ask" in record:
                lines.append(self._line(record))
            elif "problem" in record:
                text = self.redactor.excerpt(record["problem"])
                self.warnings.append((record.get("source", source), text))
                lines.append(self._line({"problem": text}))
            elif "restart" in record:
                self._thinners.pop(record["restart"], None)
                self._steps[record["restart"]] = self._reports = self._bytes = 0
                lines.append(self._line(record))
            else:
                record.setdefault("source", source)
                lines.append(self._report(record))
        return b"".join(lines)

    def thinned(self) -> bytes:
        """The reports that were worth holding since the last call."""
        held = (report for thinner in self._thinners.values() for report in thinner.take())
        return b"".join(map(self._line, held))

    def _report(self, report: Message) -> bytes:
        source = report["source"]
        for name, number in numbers_in(report).items():
            if name and self.redactor.is_secret(number):
                report["value"][name] = "***"
        self.counted += bool(counted(report, self._metric))
        is_flood = self._reports >= MOST_REPORTS or self._bytes >= MOST_REPORT_BYTES
        if source not in self._thinners and not is_flood:
            line = self._line(report)
            self._reports, self._bytes = self._reports + 1, self._bytes + len(line)
            self._steps[source] += "final" not in report
            return line
        notice = b"" if self._thinners else self._line({"problem": _THINNED})
        if source not in self._thinners:
            self._thinners[source] = Thinner(self._steps[source])
        self._thinners[source].add(report)
        return notice

    def _line(self, record: Message) -> bytes:
        return self.redactor.in_json(json.dumps(record).encode()) + b"\n"
