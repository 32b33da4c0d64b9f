"""Users' values for the page: cells that a browser holds exactly, and short curves."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ...model.results import Report

Cell: TypeAlias = float | str

_LONGEST = 2000


def number(value: Any) -> float | None:
    """JavaScript would round a 64-bit seed, and JSON has no NaN: those are not numbers here."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if type(value) is int and abs(value) <= 2**53 else None


def cell(value: Any) -> Cell:
    if (found := number(value)) is not None:
        return found
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"


def flatten(values: Mapping[str, Any]) -> list[tuple[str, Cell]]:
    """Nested names are joined by dots. Pairs, since a browser would reorder an object's keys."""
    flat: dict[str, Cell] = {}
    for name, value in _leaves(values, None):
        if flat.get(name) == cell(value):  # a nested metric also stands under its dotted name
            continue
        while name in flat:  # both `a.b` and `{a: {b: ...}}`
            name += "'"
        flat[name] = cell(value)
    return list(flat.items())


def _leaves(values: Mapping[str, Any], parent: str | None) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        # `_name` is the branch that a nested choice took.
        name = key if parent is None else parent if key == "_name" else f"{parent}.{key}"
        if isinstance(value, dict) and value:
            yield from _leaves(value, name)
        else:
            yield name, value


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
