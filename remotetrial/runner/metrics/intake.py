"""Joins the entries of a trial's readers into one stream, thinned and without secrets."""

from __future__ import annotations

import json
import math
from collections import Counter

from ..redaction import Redactor
from .reports import counted, numbers_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..protocol import Entry


MOST_REPORTS, MOST_REPORT_BYTES = 100_000, 4 << 20  # further ones are thinned
_THINNED = (
    "it reports very often, so from now on only each metric's latest, lowest and highest report "
    "is kept, ten times a second."
)


class Intake:
    """Turns readers' entries into JSON lines. `warnings` holds each problem, with its source."""

    def __init__(self, secrets: list[str], metric: str | None) -> None:
        self.warnings: list[tuple[str, str]] = []
        self.counted = 0  # reports with a number that may be the trial's value
        self.redactor = Redactor(secrets)
        self._metric = metric
        self._reports = self._bytes = 0
        self._steps: Counter[str] = Counter()  # reports that were not final, by source
        self._thinners: dict[str, Thinner] = {}

    def add(self, records: Iterable[Entry], source: str) -> bytes:
        """`source` is for the records that do not name their own."""
        lines = []
        for record in records:
            if "ask" in record or "packages" in record:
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

    def _report(self, report: Entry) -> bytes:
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

    def _line(self, record: Entry) -> bytes:
        return self.redactor.in_json(json.dumps(record).encode()) + b"\n"


_MOST_METRICS = 1000


class Thinner:
    """Holds one source's final report and, for each metric, the latest, lowest and highest.

    `steps` is how many reports that were not final came before the first one given here.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._count = 0
        self._ranges: dict[str | None, list[float]] = {}
        self._held: dict[tuple[str, str | None], tuple[int, Entry]] = {}

    def add(self, report: Entry) -> None:
        report.setdefault("step", self._steps)  # the dispatcher can no longer count them
        final = report.get("final", False)
        self._steps += not final
        self._count += 1
        entry, held, value = (self._count, report), self._held, report["value"]
        held["any", None] = entry
        for name, number in value.items() if isinstance(value, dict) else [(None, value)]:
            if name not in self._ranges and len(self._ranges) >= _MOST_METRICS:
                continue
            extremes = self._ranges.setdefault(name, [math.inf, -math.inf])
            held["final" if final else "latest", name] = entry
            if type(number) in (int, float) and math.isfinite(number):
                if number < extremes[0]:
                    extremes[0], held["lowest", name] = number, entry
                if number > extremes[1]:
                    extremes[1], held["highest", name] = number, entry

    def take(self) -> list[Entry]:
        """What was worth holding since the last call, in the order in which it came."""
        reports, self._held = dict(self._held.values()), {}
        return [reports[number] for number in sorted(reports)]
