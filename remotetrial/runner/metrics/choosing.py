"""Picks the one number that counts from an attempt's reports, here and in the dispatcher."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

from .reports import is_number, may_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol import Entry

FILE_SOURCES = ("file", "events")
_DEFAULT = "default"  # also the name of a bare number
_MOST_NAMES = 1000


def finite(value: Any) -> Any:
    """NaN and infinity become None, which JSON can carry."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Measure:
    """One number as it was sent, and the metrics of its step."""

    def __init__(self, number: float, step: int, beside: Mapping[str, Any]) -> None:
        self.number = number
        self.step = step
        self.beside = beside


class _Series:
    def __init__(self, last: Measure) -> None:
        self.last = last
        self.best: Measure | None = None


class Chooser:
    """Picks the one number that counts from an attempt's reports.

    A final report outranks `metric_file`, and that outranks the other reports.
    With no `metric`, the number that counts is `default`, or the only one that is ever reported.
    """

    def __init__(self, goal: str | None, summary: str, metric: str | None = None) -> None:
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

    def step_of(self, entry: Entry) -> int:
        return entry.get("step", self._steps[entry.get("source")])

    def take(self, entry: Entry) -> Measure | None:
        """Takes a report, and gives its number that counts."""
        sent, source, step = entry["value"], entry.get("source"), self.step_of(entry)
        is_final = entry.get("final", False)
        self._steps[source] += not is_final
        named = sent if isinstance(sent, dict) else {}
        metrics = finite(named)
        self._metrics.update(metrics)
        if self._at_step[0] != step or not self._at_step[1].keys().isdisjoint(named):
            self._at_step = step, {}
        self._at_step[1].update(metrics)
        numbers = {name: each for name, each in named.items() if is_number(each)}
        if len(self.names) < _MOST_NAMES:
            self.names.update(dict.fromkeys(numbers))
        if self._metric and source in FILE_SOURCES and not self._of_files:
            self._rival = next((n for n in numbers if n.endswith(self._metric)), self._rival)
        readings = {
            name: Measure(number, step, self._at_step[1])
            for name, number in (numbers if named else {_DEFAULT: sent}).items()
            if may_count(name if named else None, self._metric)
        }
        guess = _lone_name(named, readings) if source in (None, "call", "rank") else None
        counted = self._add_final(readings, guess) if is_final else None
        if counted is None:
            counted = self._add_to_series(readings, guess, source in FILE_SOURCES)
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
