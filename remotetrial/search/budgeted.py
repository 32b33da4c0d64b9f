"""Hyperband and BOHB in NNI's form: a promoted point runs again with a larger `TRIAL_BUDGET`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import attrs

from ..config.algorithms import Algorithm
from ..errors import ConfigError
from ..model.ranking import Goal
from ..model.results import State
from .blind import generator
from .guided import host_learner
from .layout import Layout
from .options import OptionReader
from .parts import NoPoint, Past, Point, Source, has_ended, loss, usable
from .worker import Worker, settled

if TYPE_CHECKING:
    from .studies.learner import Learner

BUDGET = "TRIAL_BUDGET"


def refuse_own_budget(layout: Layout) -> None:
    if BUDGET in layout.root:
        raise ConfigError(f"`space`: this search sets `{BUDGET}` itself. Take it out.")


@attrs.frozen
class Schedule:
    least: int
    most: int
    eta: int

    @property
    def deepest(self) -> int:
        """floor(log(most / least, eta)), without a float's error at exact powers."""
        depth = 0
        while self.least * self.eta ** (depth + 1) <= self.most:
            depth += 1
        return depth

    def rounds(self, bracket: int) -> list[tuple[int, int]]:
        """How many points each round runs, and their budget."""
        kinds = self.deepest + 1
        s = self.deepest - bracket % kinds
        points = -(-kinds * self.eta**s // (s + 1))
        return [(points // self.eta**i, self.most // self.eta ** (s - i)) for i in range(s + 1)]


@attrs.define
class _Entry:
    parameters: Mapping[str, Any]
    parent: int | None
    loss: float | None = None  # None while it runs
    promoted: bool = False


class _Bracket:
    def __init__(self, plan: list[tuple[int, int]]) -> None:
        self.plan = plan
        self.rounds: list[dict[int, _Entry]] = [{} for _ in plan]

    def open_round(self) -> int | None:
        """The round that can take a point now."""
        for at, (points, _) in enumerate(self.plan):
            if len(self.rounds[at]) < points:
                may_begin = at == 0 or self.rounds[at] or self._has_ended(at - 1)
                return at if may_begin else None
        return None

    def best_of(self, at: int) -> int:
        """The index of that round's best point that was not promoted yet."""
        left = [(i, entry.loss) for i, entry in self.rounds[at].items() if not entry.promoted]
        return min(left, key=lambda each: math.inf if each[1] is None else each[1])[0]

    def is_over(self) -> bool:
        return len(self.rounds[-1]) >= self.plan[-1][0] and self._has_ended(-1)

    def _has_ended(self, at: int) -> bool:
        return all(entry.loss is not None for entry in self.rounds[at].values())


class Hyperband(Source):
    """Hyperband's source of points.

    A point's memo is its bracket, its round, and the index that it was promoted from.
    """

    def __init__(
        self, layout: Layout, goal: Goal | None, seed: int, schedule: Schedule, *, serial: bool
    ) -> None:
        refuse_own_budget(layout)
        self._layout, self._goal, self._seed = layout, goal, seed
        self._schedule, self._serial = schedule, serial
        self._brackets: dict[int, _Bracket] = {}
        self._opened = 0
        self._running: dict[int, tuple[int, _Entry]] = {}

    def restore(self, past: Sequence[Past]) -> None:
        for each in past:
            if each.point.memo is not None:
                self.begin(each.point)
                if has_ended(each.state):
                    self.finish(each.point.index, each.state, each.value)

    def take(self, index: int) -> Point | NoPoint | None:
        for number, bracket in self._brackets.items():
            if (at := bracket.open_round()) is not None:
                return self._point(index, number, bracket, at)
        if self._serial and self._brackets:
            return NoPoint.NOT_YET
        return self._point(index, self._opened, _Bracket(self._schedule.rounds(self._opened)), 0)

    def _point(self, index: int, number: int, bracket: _Bracket, at: int) -> Point | None:
        parent = bracket.best_of(at - 1) if at else None
        base = self._fresh(index) if parent is None else bracket.rounds[at - 1][parent].parameters
        if base is None:
            return None
        return Point(index, {**base, BUDGET: bracket.plan[at][1]}, [number, at, parent], parent)

    def _fresh(self, index: int) -> Mapping[str, Any] | None:
        return self._layout.draw(generator(self._seed, index))

    def begin(self, point: Point) -> None:
        number, at, parent = point.memo
        if number >= self._opened:
            self._brackets[number] = _Bracket(self._schedule.rounds(number))
            self._opened = number + 1
        bracket = self._brackets.get(number)
        if bracket is None or at >= len(bracket.rounds):
            raise ConfigError(
                "`search`: this run began with other budgets, and cannot go on with these. "
                "Set them back, or start a new run."
            )
        entry = bracket.rounds[at][point.index] = _Entry(point.parameters, parent)
        self._running[point.index] = (number, entry)
        if parent is not None:
            bracket.rounds[at - 1][parent].promoted = True

    def finish(self, index: int, state: State, value: float | None) -> None:
        if index not in self._running:
            return
        number, entry = self._running.pop(index)
        entry.loss = loss(usable(state, value), self._goal)
        if number in self._brackets and self._brackets[number].is_over():
            del self._brackets[number]

    def possible_parents(self) -> set[int]:
        return {
            index
            for bracket in self._brackets.values()
            for at, (places, _) in enumerate(bracket.plan[1:])
            if len(bracket.rounds[at + 1]) < places
            for index, entry in bracket.rounds[at].items()
            if not entry.promoted
        }


class Bohb(Hyperband):
    """Hyperband with a model.

    New points come from one TPE model, which ranks points by budget reached, then by value.
    A model of one budget alone would hold only winners, and take most of them for bad examples.
    """

    def __init__(
        self, worker: Worker, layout: Layout, sampler: Algorithm, goal: Goal | None, seed: int
    ) -> None:
        options = OptionReader("search", sampler)
        options.allow(
            *("min_budget", "max_budget", "eta"),
            *("min_points_in_model", "random_fraction", "num_samples"),
        )
        least = options.whole("min_budget", 1, least=1)
        most = options.whole("max_budget", 3, least=least)
        schedule = Schedule(least, most, options.whole("eta", 3, least=2))
        super().__init__(layout, goal, seed, schedule, serial=True)
        self._results_needed = options.whole("min_points_in_model", len(layout.axes) + 1, least=1)
        self._random_fraction = options.fraction("random_fraction", 1 / 3)
        candidates = options.whole("num_samples", 64, least=1)
        tpe = Algorithm("tpe", options={"n_startup_trials": 0, "n_ei_candidates": candidates})
        self._model = host_learner(worker, layout, tpe, goal, seed)
        self._ordered: Future[dict[str, Any]] | None = None

    def restore(self, past: Sequence[Past]) -> None:
        self._model.post(lambda learner: learner.reseed(len(past)))
        super().restore(past)

    def _fresh(self, index: int) -> Mapping[str, Any] | None:
        if self._ordered is not None:
            return self._ordered.result() if self._ordered.done() else None
        rng = generator(self._seed, index)
        if rng.random() < self._random_fraction or self._results_needed > 0:
            return self._layout.draw(rng)
        return None

    async def prepare(self, index: int) -> None:
        if self._ordered is None:
            self._ordered = self._model.call(lambda learner: learner.suggest(index))
        await settled(self._ordered)

    def begin(self, point: Point) -> None:
        self._ordered = None
        super().begin(point)

    def finish(self, index: int, state: State, value: float | None) -> None:
        if index not in self._running:
            return
        _, entry = self._running[index]
        super().finish(index, state, value)
        if (result := usable(state, value)) is None:
            self._model.post(lambda learner: learner.forget(index))
            return
        self._results_needed -= 1
        budget = entry.parameters[BUDGET]
        ending: State = "succeeded" if budget == self._schedule.most else "pruned"

        def learn(learner: Learner) -> None:
            if entry.parent is not None:
                learner.forget(entry.parent)
            learner.adopt(index, entry.parameters)
            learner.tell(index, ending, result, (budget, result))

        self._model.post(learn)


def hyperband(layout: Layout, sampler: Algorithm, goal: Goal | None, seed: int) -> Hyperband:
    options = OptionReader("search", sampler)
    options.allow("R", "eta", "exec_mode")
    schedule = Schedule(1, options.whole("R", 60, least=1), options.whole("eta", 3, least=2))
    serial = options.word("exec_mode", "parallelism", "serial") == "serial"
    return Hyperband(layout, goal, seed, schedule, serial=serial)
