"""Population-based training in generations, by the rules of NNI's PBTTuner."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import attrs

from ..config.algorithms import Algorithm
from ..model.ranking import Goal
from ..model.results import State
from ..runner.wire import NNI_CHECKPOINTS
from .axes import Axis
from .blind import generator
from .budgeted import BUDGET, refuse_own_budget
from .layout import Layout
from .options import OptionReader
from .parts import NoPoint, Past, Point, Source, has_ended, loss, usable


@attrs.define
class _Member:
    point: Point
    loss: float | None = None  # None while it runs


class Pbt(Source):
    """A point's memo is its generation. With `compat` it never ends, and has NNI's parameters."""

    def __init__(
        self, layout: Layout, sampler: Algorithm, goal: Goal | None, seed: int, *, compat: bool
    ) -> None:
        refuse_own_budget(layout)
        options = OptionReader("search", sampler)
        options.allow(
            *("population", "generations", "interval", "fraction"),
            *("factor", "resample_probability"),
        )
        self._population = options.whole("population", 10, least=2)
        if not compat or "generations" in sampler.options:
            self.size = self._population * options.whole("generations", 10, least=1)
        self._interval = options.whole("interval", 1, least=1)
        self._replaced = math.ceil(round(options.fraction("fraction", 0.2) * self._population, 9))
        if 2 * self._replaced > self._population + 1:
            raise options.refuse("fraction", "at most 0.5")
        self._factor = options.fraction("factor", 0.2)
        self._resampling = options.fraction("resample_probability", 0.25)
        self._layout, self._goal, self._seed, self._compat = layout, goal, seed, compat
        self._generation = 0
        self._before: list[_Member] = []
        self._now: list[_Member] = []

    def restore(self, past: Sequence[Past]) -> None:
        for each in past:
            self.begin(each.point)
            if has_ended(each.state):
                self.finish(each.point.index, each.state, each.value)

    def take(self, index: int) -> Point | NoPoint:
        if self.size is not None and index >= self.size:
            return NoPoint.EXHAUSTED
        generation, before, place = self._generation, self._before, len(self._now)
        if place == self._population:
            generation, before, place = generation + 1, self._ancestors(), 0
        if any(member.loss is None for member in before):
            return NoPoint.NOT_YET
        parent, own = self._descend(before, place, generator(self._seed, index))
        added = self._added(generation, generation if parent is None else before[0].point.memo)
        return Point(index, {**own, **added}, generation, parent)

    def _ancestors(self) -> list[_Member]:
        """Of the next generation. One that failed as a whole, as in an outage, is passed over."""
        return self._before if all(each.loss == math.inf for each in self._now) else self._now

    def _descend(
        self, before: list[_Member], place: int, rng: Random
    ) -> tuple[int | None, Mapping[str, Any]]:
        """The index to go on from, and the parameters. A member that failed is always replaced."""
        ranked = sorted((m for m in before if m.loss != math.inf), key=lambda m: m.loss or 0)
        if not ranked:
            return None, self._layout.draw(rng)
        if (member := before[place]) in ranked[: self._population - self._replaced]:
            return member.point.index, member.point.parameters
        model = rng.choice(ranked[: max(1, self._replaced)]).point
        old = self._layout.flatten(model.parameters)

        def perturb(path: str, axis: Axis) -> float:
            if path not in old or rng.random() < self._resampling:
                return axis.draw(rng)
            return axis.neighbour(old[path], rng.choice((-1, 1)), self._factor)

        return model.index, self._layout.build(perturb)

    def _added(self, generation: int, parents: int) -> dict[str, Any]:
        if not self._compat:
            return {BUDGET: (generation + 1) * self._interval}
        load, save = (f"{NNI_CHECKPOINTS}/{each}" for each in (parents, generation))
        return {"load_checkpoint_dir": load, "save_checkpoint_dir": save}

    def begin(self, point: Point) -> None:
        if point.memo > self._generation:
            self._generation, self._before, self._now = point.memo, self._ancestors(), []
        self._now.append(_Member(point))

    def finish(self, index: int, state: State, value: float | None) -> None:
        for member in (*self._before, *self._now):
            if member.point.index == index:
                member.loss = loss(usable(state, value), self._goal)

    def possible_parents(self) -> set[int]:
        has_heir = any(each.loss not in (None, math.inf) for each in self._now)
        is_drawn = has_heir and len(self._now) == self._population
        return {each.point.index for each in (*self._now, *(() if is_drawn else self._before))}
