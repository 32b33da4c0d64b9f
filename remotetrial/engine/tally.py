"""An attempt's reports, and the one value that they add up to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ..record.rows import ReportRow


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def pick(value: Any, metric: str | None) -> float | None:
    """The number that counts in a report, if it has one."""
    if isinstance(value, dict):
        numbers = [each for each in value.values() if is_number(each)]
        if metric is not None:
            value = value.get(metric)
        else:
            value = value.get("default", numbers[0] if len(numbers) == 1 else None)
    return value if is_number(value) else None


def finite(value: Any) -> Any:
    """NaN and infinity become None, which JSON can carry."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Tally:
    def __init__(self, goal: str | None, summary: str) -> None:
        self.steps = 0  # reports that were not final
        self.position = 0
        self.last: ReportRow | None = None  # the latest with a value, or with NaN for one
        self.oddity: str | None = None  # how that value was spelt, if it was not finite
        self._sign = -1 if goal == "minimize" else 1
        self._wants_best = summary == "best"
        self._best: ReportRow | None = None
        self._final: ReportRow | None = None
        self._metrics: dict[str, Any] = {}

    def add(self, row: ReportRow, oddity: str | None = None) -> None:
        self.position = row.position
        self.steps += not row.final
        self._metrics.update(row.metrics or {})
        if row.value is None and oddity is None and row.metrics is not None:
            return  # it is about other metrics
        self.last, self.oddity = row, oddity
        if row.final:
            self._final = row
        best = self._best
        if row.value is not None and (not best or (row.value - best.value) * self._sign > 0):
            self._best = row

    def restore(self, row: ReportRow, metric: str | None) -> None:
        """Adds a report from the journal, where None stands for a number that was not finite."""
        sent = {
            key: math.nan if item is None else item for key, item in (row.metrics or {}).items()
        }
        is_odd = row.value is None and pick(sent, metric) is not None
        self.add(row, "no finite number" if is_odd else None)

    def outcome(self) -> tuple[float | None, Mapping[str, Any] | None]:
        """The trial's value, and each metric as that report or else the latest one gave it."""
        chosen = self._final or (self._best if self._wants_best else self.last)
        if chosen is None:
            return None, self._metrics or None
        return chosen.value, {**self._metrics, **(chosen.metrics or {})} or None
