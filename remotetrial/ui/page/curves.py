"""A trial's reports as learning curves, short enough to draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...model.results import Report
from .cells import flatten, number

POINTS = 120
_METRICS = 12


def curves(reports: Sequence[Report]) -> list[list[Any]]:
    """`[name, steps, values]` for each metric. The one that counts is named None."""
    series: dict[str | None, list[tuple[int, float]]] = {None: []}
    for report in reports:
        for name, raw in ((None, report.value), *flatten(report.metrics)):
            if (value := number(raw)) is not None and (name in series or len(series) <= _METRICS):
                series.setdefault(name, []).append((report.step, value))
    return [[name, *zip(*_thin(points), strict=True)] for name, points in series.items() if points]


def _thin(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Keeps both ends, and each stretch's lowest and highest point so that a spike survives."""
    if len(points) <= POINTS:
        return points
    stretches = POINTS // 2 - 1
    kept = {0, len(points) - 1}
    for at in range(stretches):
        stretch = range(at * len(points) // stretches, (at + 1) * len(points) // stretches)
        kept.update(pick(stretch, key=lambda index: points[index][1]) for pick in (min, max))
    return [points[index] for index in sorted(kept)]
