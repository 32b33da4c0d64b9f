"""What the page says of each search: its points, front, scales and the parameters that matter."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...config import restore_config
from ...model.points import Criteria, Standing, pareto_front, standings
from ...model.space import Choice, Dimension, FloatRange, Nested, Normal, Product, RoundedRange
from ...record import Reader
from ...record.rows import StoredGroup, TrialRow, warnings_of
from ..verdict import remarks
from .cells import flatten, number

LEAST_WEIGHED, MOST_WEIGHED = 10, 1000  # points, for the parameters' importance
_MOST_STEPS = 24  # listed numbers that still get equal room on an axis


class Searches:
    """Describes a run's searches and Optuna studies. It remembers what is slow to compute."""

    def __init__(self) -> None:
        self._scales: dict[str, dict[str, str]] = {}
        self._weights: dict[int, tuple[list[float], list[tuple[str, float]]]] = {}

    def describe(self, reader: Reader, rows: Sequence[TrialRow]) -> list[dict[str, Any]]:
        return [
            self._describe(reader, group, spec, [row for row in rows if row.group == group])
            for group, spec in reader.groups().items()
            if spec["search"] or spec.get("study")
        ]

    def _describe(
        self, reader: Reader, group: int, spec: StoredGroup, rows: Sequence[TrialRow]
    ) -> dict[str, Any]:
        """Fields are picked one by one: a config's `env` or `storage` must not reach a report."""
        criteria, study = reader.criteria(group), spec.get("study")
        points, scales = standings(rows, criteria), self._scales_of(spec["config"].get("space"))
        best = points[0] if points and criteria.goal else None
        needs_order = criteria.goal and (criteria.repeat or criteria.objectives)
        return {
            "job": group,
            "name": study[0] if study else spec["config"].get("name"),
            "goal": criteria.goal,
            "metric": spec["search"] and spec["search"].get("metric"),
            "objectives": criteria.objectives,
            "repeat": [name for name, _ in flatten(criteria.combinations()[0])],
            "target": criteria.target,
            "best": best and best.median.number,
            "points": list(map(_describe_point, points)) if criteria.repeat else None,
            # Where a trial's own value gives its rank, the page sorts by that.
            "order": [row.number for p in points for row in p.trials] if needs_order else [],
            "front": sorted(each.median.number for each in pareto_front(points, criteria)),
            "remarks": list(remarks(reader, group, criteria, points, best.value if best else None)),
            "scales": list(scales.items()),
            "importance": self._importance(reader, group, criteria, points, scales),
        }

    def _scales_of(self, stored: Any) -> dict[str, str]:
        if not isinstance(stored, dict):
            return {}
        if (key := repr(stored)) not in self._scales:
            keys = {"space": stored, "search": "random", "trials": 1}
            space = restore_config(keys).search.space
            assert isinstance(space, Product)
            self._scales[key] = dict(_scales(space.dimensions, ""))
        return self._scales[key]

    def _importance(
        self,
        reader: Reader,
        group: int,
        criteria: Criteria,
        points: Sequence[Standing[TrialRow]],
        scales: Mapping[str, str],
    ) -> list[tuple[str, float]]:
        whole = [each for each in points if not each.lacking]
        if not criteria.goal or len(whole) < LEAST_WEIGHED:
            return []
        values, (weighed, weights) = [p.value for p in whole], self._weights.get(group, ([], []))
        is_recent = reader.folder.is_live() and len(weighed) < len(values) < 1.05 * len(weighed)
        if values != weighed and not is_recent:
            from ...search.studies.importance import importances

            ranks = whole[:: math.ceil(len(whole) / MOST_WEIGHED)]
            sample = [(dict(flatten(each.parameters)), each.value) for each in ranks]
            logs = [name for name, scale in scales.items() if scale == "log"]
            weights = list(importances(sample, criteria.goal, logs).items())
            self._weights[group] = values, weights
        return weights


def _describe_point(point: Standing[TrialRow]) -> dict[str, Any]:
    return {
        "number": point.median.number,
        "trials": [row.number for row in point.trials],
        "parameters": flatten(point.parameters),
        "value": point.value,
        "std": number(point.std),
        "metrics": flatten(point.metrics),
        "counted": point.counted,
        "lacking": point.lacking,
        "shortfall": point.shortfall(),
        "warnings": warnings_of(point),
    }


def _scales(dimensions: Mapping[str, Dimension], prefix: str) -> Iterator[tuple[str, str]]:
    """By the names that `flatten` gives. The page chooses for a long list, from its values."""
    for name, dimension in dimensions.items():
        match dimension:
            case Nested(branches):
                for branch in branches:
                    yield from _scales(branch.dimensions, f"{prefix}{name}.")
            case Choice(options):
                if len(options) <= _MOST_STEPS:
                    yield prefix + name, "even"
            case FloatRange(log=True) | RoundedRange(log=True) | Normal(log=True):
                yield prefix + name, "log"
            case _:
                yield prefix + name, "linear"
