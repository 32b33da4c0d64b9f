"""A live search's best point, kept up to date as its trials end."""

from __future__ import annotations

from ..model.points import Criteria, Standing, standing
from ..model.status import TrialStatus
from ..record.rows import TrialRow, status_of


class Scoreboard:
    """It keeps a point's trials only under `repeat`, and only until they have all ended."""

    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._best: Standing[TrialRow] | None = None
        self._points: set[int | None] = set()  # under `repeat`, those that have a trial
        self._open: dict[int | None, dict[int, TrialRow]] = {}  # by point and number
        self._earlier = 0  # trials from before `repeat` was added

    def add(self, row: TrialRow) -> None:
        """A trial has been drawn."""
        if repeat := self.criteria.repeat:
            self._points.add(row.point)
            self._open.setdefault(row.point, {})[row.number] = row
            self._earlier += not repeat.keys() <= row.parameters.keys()

    def end(self, row: TrialRow) -> None:
        members = self._open.get(row.point, {})
        members[row.number] = row
        rows, names, goal = list(members.values()), self.criteria.repeat.keys(), self.criteria.goal
        ended = [r for r in rows if r.state not in ("waiting", "running")]
        repeats = sum(names <= r.parameters.keys() for r in ended)
        if len(ended) == len(rows) and repeats >= self.criteria.repeats:
            self._open.pop(row.point, None)
        if not goal or (point := standing(rows, self.criteria)) is None:
            return
        best = self._best
        is_same = best is not None and best.trials[0].number in members
        rivals = [point] if best is None or is_same else [best, point]
        self._best = min(rivals, key=lambda each: (each.order(goal), each.trials[0].number))

    def trials_for(self, points: int) -> int:
        """How many trials a budget of that many points comes to. A point once begun is finished."""
        return max(points, len(self._points)) * self.criteria.repeats + self._earlier

    @property
    def is_on_target(self) -> bool:
        return self.criteria.is_met_by(self._best)

    def contenders(self) -> list[int]:
        """The trials that are the best one, or may yet turn out to be."""
        numbers = [number for members in self._open.values() for number in members]
        return numbers + [row.number for row in (self._best.trials if self._best else ())]

    def status(self) -> TrialStatus | None:
        return status_of(self._best) if self._best else None
