"""Asynchronous successive halving, with promotion. It never waits for a round to end."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..config.algorithms import Algorithm
from ..errors import ConfigError
from ..model.ranking import Goal
from ..model.results import State
from .blind import Unseen, generator
from .budgeted import BUDGET, refuse_own_budget
from .layout import Layout
from .options import OptionReader
from .parts import NoPoint, Past, Point, Source, has_ended, loss, usable

_LEAST_KEPT = 9  # checkpoints on each rung


class Asha(Source):
    """A point's memo is its rung, and the index that it was promoted from."""

    def __init__(self, layout: Layout, sampler: Algorithm, goal: Goal | None, seed: int) -> None:
        refuse_own_budget(layout)
        options = OptionReader("search", sampler)
        options.allow("min_budget", "max_budget", "eta")
        self._budgets = [options.whole("min_budget", 1, least=1)]
        most = options.whole("max_budget", max(27, self._budgets[0]), least=self._budgets[0])
        self._eta = options.whole("eta", 3, least=2)
        while self._budgets[-1] < most:
            self._budgets.append(min(most, self._budgets[-1] * self._eta))
        self._goal, self._seed, self._unseen = goal, seed, Unseen(layout)
        self._ranked: list[list[tuple[float, int]]] = [[] for _ in self._budgets]  # loss, index
        self._idle: list[list[tuple[float, int]]] = [[] for _ in self._budgets]  # not promoted
        self._parameters: dict[int, Mapping[str, Any]] = {}
        self._running: dict[int, int] = {}  # their rungs

    def restore(self, past: Sequence[Past]) -> None:
        for each in past:
            self._unseen.claim({k: v for k, v in each.point.parameters.items() if k != BUDGET})
            self.begin(each.point)
            if has_ended(each.state):
                self.finish(each.point.index, each.state, each.value)

    def take(self, index: int) -> Point | NoPoint:
        for rung in reversed(range(len(self._budgets) - 1)):
            ranked, idle = self._ranked[rung], self._idle[rung]
            if idle and bisect.bisect_left(ranked, idle[0]) < len(ranked) // self._eta:
                parent = idle[0][1]
                parameters = {**self._parameters[parent], BUDGET: self._budgets[rung + 1]}
                return Point(index, parameters, [rung + 1, parent], parent)
        if (fresh := self._unseen.draw(generator(self._seed, index))) is None:
            return NoPoint.NOT_YET if self._running else NoPoint.EXHAUSTED
        return Point(index, {**fresh, BUDGET: self._budgets[0]}, [0, None])

    def begin(self, point: Point) -> None:
        rung, parent = point.memo
        if self._budgets[rung : rung + 1] != [point.parameters[BUDGET]]:
            raise ConfigError("`search`: this run began with other budgets. Start a new run.")
        self._running[point.index], self._parameters[point.index] = rung, point.parameters
        if parent is not None:
            self._idle[rung - 1] = [each for each in self._idle[rung - 1] if each[1] != parent]

    def finish(self, index: int, state: State, value: float | None) -> None:
        if (rung := self._running.pop(index, None)) is not None:
            entry = loss(usable(state, value), self._goal), index
            bisect.insort(self._ranked[rung], entry)
            if entry[0] < math.inf:
                bisect.insort(self._idle[rung], entry)

    def possible_parents(self) -> set[int]:
        """Any point may be promoted some day. One that is far down then starts from nothing."""
        kept = max(_LEAST_KEPT, self._eta**2)
        finest = {index for _, index in self._idle[-1][:1]}  # the best that was trained in full
        return {index for idle in self._idle[:-1] for _, index in idle[:kept]} | finest
