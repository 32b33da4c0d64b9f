"""The points of one or more runs in one ranking, for `results`, `Search.points` and the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import attrs

from ..errors import ConfigError
from ..model.points import Criteria, Standing, is_within_noise, pareto_front, standings, unranked
from ..model.ranking import Goal, is_scored
from ..model.results import PointResult
from .folder import RunFolder
from .reader import Reader
from .rows import TrialRow, warnings_of


@attrs.define
class Entry:
    run: str
    label: str  # of its run
    point: Standing[TrialRow]
    codes: list[str]  # the versions that its trials ran
    pareto: bool | None = None

    @property
    def result(self) -> PointResult:
        point = self.point
        return PointResult(
            run=self.run,
            trials=[row.number for row in point.trials],
            parameters=point.parameters,
            value=point.value,
            std=point.std,
            metrics=point.metrics,
            pareto=self.pareto,
            warnings=warnings_of(point),
        )


class Ranking:
    """`entries` are best first. Each run gives its `contest`, unless `group` names a search."""

    def __init__(self, folders: Sequence[RunFolder], group: int | None = None) -> None:
        self.entries: list[Entry] = []
        self.criteria: dict[str, Criteria] = {}  # by run
        self.metrics: dict[str, str] = {}  # the values' names, each with a run that has it
        self.left_out: Counter[str] = Counter()  # trials, by state
        self.interrupted: list[str] = []  # runs whose machines may know of better trials
        for folder in folders:
            with Reader(folder) as reader:
                if reader.state() == "interrupted":
                    self.interrupted.append(reader.meta.id)
                self._read(reader, reader.contest()[0] if group is None else group)
        self.goal = goal = self._common_goal()
        if goal:  # the sort is stable, so an earlier run wins a tie
            self.entries.sort(key=lambda each: each.point.order(goal))
        points = [each.point for each in self.entries]
        self.is_within_noise = bool(goal) and is_within_noise(points)
        self.objectives = {each.objectives for each in self.criteria.values()}
        if len(self.objectives) == 1 and any(self.objectives):
            front = pareto_front(points, next(iter(self.criteria.values())))
            for each in self.entries:
                each.pareto = each.point in front

    def _read(self, reader: Reader, group: int | None) -> None:
        run, name, codes = reader.meta.id, reader.meta.name, reader.code_versions()
        rows, label = list(reader.trials(group)), f"{run} ({name})" if name else run
        criteria = self.criteria[run] = reader.criteria(group)
        points = standings(rows, criteria)
        for point in points:
            versions = {codes[row.number]: None for row in point.trials if row.number in codes}
            self.entries.append(Entry(run, label, point, list(versions)))
        self.left_out += unranked(rows, points)
        search = reader.groups()[group]["search"] if group else None
        names = next(([*row.metrics] for row in rows if row.metrics and is_scored(row)), [])
        if metric := (search and search["metric"]) or (len(names) == 1 and names[0]):
            self.metrics.setdefault(metric, run)

    def _common_goal(self) -> Goal | None:
        runs = {each.goal: run for run, each in reversed(self.criteria.items()) if each.goal}
        if len(runs) > 1:
            raise ConfigError(
                f"Run {runs['maximize']} maximizes and run {runs['minimize']} "
                "minimizes, so they have no common ranking. Look at each alone."
            )
        return next(iter(runs), None)
