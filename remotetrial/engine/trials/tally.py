"""An attempt's reports, and the one value that they add up to."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ...record.rows import ReportRow, TrialRow
from ...runner.metrics.reports import is_number, may_count
from ...runner.protocol import Doubt, Entry
from ..groups import GroupSpec

FILE_SOURCES = ("file", "events")
_DEFAULT = "default"  # also the name of a bare number
_MOST_NAMES = 1000
_NAMES_SHOWN = 20
_MOST_WARNINGS = 12
RUN = "run"  # the source of a warning about how a trial ran, and not about how it was read


def finite(value: Any) -> Any:
    """NaN and infinity become None, which JSON can carry."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@attrs.frozen
class Measure:
    """One number as it was sent, and the metrics of its step."""

    number: float
    step: int
    beside: Mapping[str, Any]


@attrs.define
class _Series:
    last: Measure
    best: Measure | None = None


class Tally:
    """Picks the one number that counts from an attempt's reports.

    A final report outranks `metric_file`, and that outranks the other reports.
    With no `metric`, the number that counts is `default`, or the only one that is ever reported.
    """

    def __init__(self, goal: str | None, summary: str, metric: str | None = None) -> None:
        self.position = 0
        self._sign = -1 if goal == "minimize" else 1
        self._wants_best = summary == "best"
        self._metric = metric
        self._steps: Counter[str | None] = Counter()  # reports that were not final, by source
        self._of_files: dict[str, _Series] = {}
        self._of_others: dict[str, _Series] = {}
        self._final: Measure | None = None
        self._guess: str | None = None  # the name in the trial's latest call with only one number
        self._is_guessed = False
        self._metrics: dict[str, Any] = {}
        self._at_step: tuple[int, dict[str, Any]] = (0, {})
        self._rival: str | None = None  # a name in the files such as `val_acc`, for `metric: acc`
        self.names: dict[str, None] = {}  # of all the numbers so far

    @classmethod
    def of(cls, spec: GroupSpec, rows: Iterable[ReportRow] = ()) -> Tally:
        """`rows` are from the journal, where None stands for a number that was not finite."""
        search = spec.search
        tally = cls(search.goal if search else None, spec.trial.summary, spec.metric)
        for row in rows:
            sent = {k: math.nan if v is None else v for k, v in (row.metrics or {}).items()}
            tally._add(row, sent or (math.nan if row.value is None else row.value))
        return tally

    def add(
        self, entry: Entry, trial: int, attempt: int, position: int
    ) -> tuple[ReportRow, Measure | None]:
        """Takes a report as a machine sent it. Gives its row, and its number that counts."""
        sent, source = entry["value"], entry.get("source")
        row = ReportRow(
            trial=trial,
            attempt=attempt,
            position=position,
            step=entry.get("step", self._steps[source]),
            value=finite(sent) if is_number(sent) else None,
            metrics=None if is_number(sent) else finite(sent),
            final=entry.get("final", False),
            source=source,
        )
        return row, self._add(row, sent)

    def _add(self, row: ReportRow, sent: Any) -> Measure | None:
        """Sets the row's `value` to the number that counts in it."""
        self.position = row.position
        self._steps[row.source] += not row.final
        self._metrics.update(row.metrics or {})
        named = sent if isinstance(sent, dict) else {}
        if self._at_step[0] != row.step or not self._at_step[1].keys().isdisjoint(named):
            self._at_step = row.step, {}
        self._at_step[1].update(row.metrics or {})
        numbers = {name: each for name, each in named.items() if is_number(each)}
        if len(self.names) < _MOST_NAMES:
            self.names.update(dict.fromkeys(numbers))
        if self._metric and row.source in FILE_SOURCES and not self._of_files:
            self._rival = next((n for n in numbers if n.endswith(self._metric)), self._rival)
        readings = {
            name: Measure(number, row.step, self._at_step[1])
            for name, number in (numbers if named else {_DEFAULT: sent}).items()
            if may_count(name if named else None, self._metric)
        }
        guess = _lone_name(named, readings) if row.source in (None, "call", "rank") else None
        counted = self._add_final(readings, guess) if row.final else None
        if counted is None:
            counted = self._add_to_series(readings, guess, row.source in FILE_SOURCES)
        if named:
            row.value = counted and finite(counted.number)
        return counted

    def _add_final(self, readings: dict[str, Measure], guess: str | None) -> Measure | None:
        if name := self._sure_name(readings) or (guess if self._metric is None else None):
            self._final, self._is_guessed = readings[name], name != self._sure_name(readings)
            self._guess = name
            return self._final
        return None

    def _add_to_series(
        self, readings: dict[str, Measure], guess: str | None, is_of_file: bool
    ) -> Measure | None:
        series = self._of_files if is_of_file else self._of_others
        for name, reading in readings.items():
            if name in series or len(series) < _MOST_NAMES:
                each = series.setdefault(name, _Series(reading))
                each.last = reading
                is_better = not each.best or (reading.number - each.best.number) * self._sign > 0
                if is_better and math.isfinite(reading.number):
                    each.best = reading
        if guess in series and not self._final:
            self._guess = guess
        latest = self.latest
        return latest if any(latest is each for each in readings.values()) else None

    def _sure_name(self, names: Mapping[str, object]) -> str | None:
        if self._metric is None:
            return _DEFAULT if _DEFAULT in names else next(iter(names)) if len(names) == 1 else None
        if self._metric in names:
            return self._metric
        alike = [name for name in names if may_count(name, self._metric)]
        return alike[0] if len(alike) == 1 else _DEFAULT if _DEFAULT in names else None

    def _series(self) -> _Series | None:
        files, others = self._of_files, self._of_others
        name = self._sure_name(files)
        if name and (self._metric in (None, name) or self._metric not in others):
            return files[name]
        name = self._guess if self._metric is None and self._guess else self._sure_name(others)
        return others.get(name or "")

    @property
    def latest(self) -> Measure | None:
        series = self._series()
        return series.last if series else self._final

    def chosen(self) -> Measure | None:
        """The report that gives the trial its value. Its number may not be finite."""
        if self._final or (series := self._series()) is None:
            return self._final
        return series.best or series.last if self._wants_best else series.last

    def outcome(self) -> tuple[float | None, Mapping[str, Any] | None]:
        """The trial's value, and each metric as that step or else the latest one gave it."""
        if (chosen := self.chosen()) is None:
            return None, self._metrics or None
        return finite(chosen.number), {**self._metrics, **chosen.beside} or None

    def doubt(self) -> str | None:
        """Why the number that counts may be the wrong one."""
        if self._rival and self._of_others and not (self._of_files or self._final):
            return (
                f"`metric_file` holds `{self._rival}` but no `{self._metric}`, so its value is not "
                f"from the file. If it should be, set `metric: {self._rival}`."
            )
        # A script that reports several names itself gets the one that it last reported alone.
        is_guessed = self._is_guessed
        if not self._final and self._metric is None and self._guess not in (None, _DEFAULT):
            others = self._of_others
            is_guessed = len(others) > 1 and self._series() is others.get(self._guess or "")
        if not is_guessed:
            return None
        return (
            f"it reports several numbers ({', '.join(list(self.names)[:8])}), and "
            f"`{self._guess}` was taken for its value. Set `metric` to the one that counts."
        )


def _lone_name(named: Mapping[str, Any], readings: Mapping[str, Measure]) -> str | None:
    """`default`, or a report's only name apart from those of nested numbers."""
    nests = tuple(f"{name}." for name, item in named.items() if isinstance(item, dict))
    names = [name for name in readings if not name.startswith(nests)]
    return _DEFAULT if _DEFAULT in names else names[0] if len(names) == 1 else None


def fill_in(row: TrialRow, tally: Tally, warnings: Iterable[Doubt]) -> None:
    """Puts the trial's value and warnings into its row."""
    row.value, row.metrics = tally.outcome()
    sources = {text: source for source, text in warnings if source != "choice"}
    if doubt := tally.doubt():
        sources[doubt] = "choice"
    row.warnings = [[source, text] for text, source in sources.items()][:_MOST_WARNINGS] or None


def why_no_value(spec: GroupSpec, tally: Tally) -> str | None:
    """None if it has a value, or if nobody asked for one."""
    if chosen := tally.chosen():
        return None if math.isfinite(chosen.number) else f"it reported {chosen.number}"
    if not spec.needs_value:
        return None
    if tally.names and spec.search and (spec.metric or spec.search.goal):
        found = f"no number named `{spec.metric}`" if spec.metric else "several numbers"
        names = ", ".join(list(tally.names)[:_NAMES_SHOWN])
        return f"it reported {found}. Set `metric` to one of: {names}"
    causes = []
    if spec.trial.metric_pattern:
        causes.append("no line of its output gave a number for `metric_pattern`")
    if spec.trial.metric_file:
        causes.append(f"`metric_file` ({spec.trial.metric_file}) gave no number")
    if spec.function:
        causes.append("its function returned no number")
    if tally.names:
        return None
    return ", and ".join(causes) or "it reported nothing, and nothing says where to find its metric"
