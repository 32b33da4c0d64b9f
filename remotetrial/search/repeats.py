"""`repeat`: each point becomes one trial for each combination, and the sampler hears their mean."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from ..config.goals import MOST_REPEATS
from ..config.settings import SearchSettings
from ..model.points import mean
from ..model.results import State
from .explorer import Explorer
from .parts import NoPoint, Past, Point, has_ended, usable

_STRIDE = 2 * MOST_REPEATS  # keys for each point


def explorer_for(settings: SearchSettings, **options: Any) -> Explorer:
    return (RepeatingExplorer if settings.repeat else Explorer)(settings, **options)


class RepeatingExplorer(Explorer):
    """Hands out trials. Those of one point share its `index`, and differ in their `key`.

    The source and the mirror deal in points, and the pruner judges each trial by itself.
    """

    def __init__(self, settings: SearchSettings, **options: Any) -> None:
        super().__init__(settings, **options)
        self._criteria = settings.criteria
        self._combinations = self._criteria.combinations()
        texts = map(self._criteria.which_repeat, self._combinations)
        self._places = {text: place for place, text in enumerate(texts)}
        self._parts = [part for part in self._parts if part is not self._pruner]
        self._guided = None  # a machine could not keep one guess's repeats together
        self._owed: deque[Point] = deque()  # repeats of drawn points, not yet handed out
        self._open: dict[int, dict[int, Past | None]] = {}  # by index and key; None until it ends
        self._reports: dict[int, tuple[int, float]] = {}  # each running trial's latest

    def key(self, index: int, parameters: Mapping[str, Any]) -> int:
        """A trial from before `repeat` was added has a place after the combinations."""
        text = self._criteria.which_repeat(parameters)
        return index * _STRIDE + self._places.setdefault(text, len(self._places))

    def _keys(self, index: int) -> range:
        return range(index * _STRIDE, index * _STRIDE + len(self._combinations))

    def _whole(self, trial: Point) -> Point:
        parent = None if trial.parent is None else trial.parent // _STRIDE
        return Point(trial.index, self._criteria.own(trial.parameters), trial.memo, parent)

    def _repeats(self, point: Point) -> list[Point]:
        """Each goes on from the checkpoint of the same repeat of the point's parent."""
        return [
            Point(
                point.index,
                {**point.parameters, **added},
                point.memo,
                None if point.parent is None else point.parent * _STRIDE + place,
            )
            for place, added in enumerate(self._combinations)
        ]

    def restore(self, past: Iterable[Past], ahead: Sequence[Point] = ()) -> None:
        trials = {self.key(each.point.index, each.point.parameters): each for each in past}
        points: dict[int, Point] = {}
        for key, each in trials.items():
            index = each.point.index
            if index not in points or each.point.parent is not None:
                points[index] = self._whole(each.point)
            ends = self._open.setdefault(index, dict.fromkeys(self._keys(index)))
            ends[key] = each if has_ended(each.state) else None
        history = [self._outcome(point) or Past(point, "running") for point in points.values()]
        later = {each.index: self._whole(each) for each in ahead if each.index not in points}
        super().restore(history, list(later.values()))
        given = trials.keys() | {self.key(each.index, each.parameters) for each in ahead}
        for index, point in sorted((points | later).items()):
            repeats = zip(self._keys(index), self._repeats(point), strict=True)
            self._owed += (repeat for key, repeat in repeats if key not in given)
        if self._pruner and trials:
            keyed = (attrs.evolve(t, point=Point(key, {})) for key, t in sorted(trials.items()))
            self._pruner.restore(list(keyed))

    def _take(self) -> Point | NoPoint | None:
        if not self._owed:
            if not isinstance(point := super()._take(), Point):
                return point
            self._owed += self._repeats(point)
        return self._owed.popleft()

    def draw_ahead(self) -> Point | None:
        """A search that learns can still give the rest of a point, unless that has a budget."""
        if self._owed and self._owed[0].memo is None and not self._closed:
            return self._owed.popleft()
        return super().draw_ahead()

    def _begin(self, point: Point) -> None:
        if point.index not in self._open:
            self._open[point.index] = dict.fromkeys(self._keys(point.index))
            super()._begin(self._whole(point))
        if self._pruner and not self._closed:
            self._pruner.begin(Point(self.key(point.index, point.parameters), {}))

    def possible_parents(self) -> set[int] | None:
        if (points := super().possible_parents()) is None:
            return None
        awaited = {each.parent for each in self._owed if each.parent is not None}
        return awaited.union(*map(self._keys, points))

    async def should_prune(self, key: int, step: int, value: float) -> bool:
        if self._closed or self._pruner is None:
            return False
        self._reports[key] = step, value
        self._pruner.report(key, step, value)
        return await self._pruner.is_weak(key)

    def finish(
        self, key: int, state: State, value: float | None, others: Sequence[float] | None = ()
    ) -> None:
        index, report = key // _STRIDE, self._reports.pop(key, None)
        if self._closed or index not in self._open:
            return
        if self._pruner:
            self._pruner.finish(key, state, value)
        point = Point(index, {})
        self._open[index][key] = Past(point, state, value, (report,) if report else (), others)
        if outcome := self._outcome(point):
            for part in self._parts if outcome.reports else ():
                part.report(index, *outcome.reports[-1])
            super().finish(index, outcome.state, outcome.value, outcome.others)
        self._worker.start()

    def _outcome(self, point: Point) -> Past | None:
        """Closes the point if all its repeats have ended."""
        ends = [each for each in self._open[point.index].values() if each]
        if len(ends) < len(self._open[point.index]):
            return None
        del self._open[point.index]
        return outcome_of(point, ends)


def outcome_of(point: Point, repeats: Sequence[Past]) -> Past:
    """A point with a failed repeat has failed: the mean of the others would flatter it."""
    values = [v for each in repeats if (v := usable(each.state, each.value)) is not None]
    pruned = [each for each in repeats if each.state == "pruned"]
    if len(values) + len(pruned) < len(repeats):
        return Past(point, "failed")
    if pruned:
        return Past(point, "pruned", reports=pruned[0].reports[-1:])
    others = [each.others for each in repeats if each.others is not None]
    means = tuple(map(mean, zip(*others, strict=True))) if len(others) == len(repeats) else None
    return Past(point, "succeeded", mean(values), others=means)
