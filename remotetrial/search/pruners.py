"""Pruners, as the event loop sees them."""

from __future__ import annotations

import bisect
import itertools
import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ..config.algorithms import PORTABLE_PRUNERS, Algorithm
from ..model.ranking import Goal, is_number
from ..model.results import State
from ..runner.protocol import PruneRule
from .options import OptionReader
from .parts import Past, Point, Pruner, has_ended, loss, usable
from .rules import prune_rule
from .worker import Guest, Worker, settled

if TYPE_CHECKING:
    from .studies.pruning import PrunerStudy

_REMEMBERED = 500  # of the trials that gave a value, and again of the others
_WAITS_FOR = ("n_startup_trials", "n_min_trials", "bootstrap_count")


@attrs.define
class _Progress:
    losses: dict[int, float] = attrs.field(factory=dict)
    best: float = math.inf


class MedianStop(Pruner):
    """NNI's rule: the best report so far against the median of succeeded trials' running means.

    Step 0 is often measured before any training. It is judged only in an NNI config (`compat`),
    or where `start_step` is given.
    """

    def __init__(self, pruner: Algorithm, goal: Goal | None, *, compat: bool) -> None:
        options = OptionReader("pruner", pruner)
        options.allow("start_step")
        self._start = options.whole("start_step", 0, least=0)
        self._spares_step_0 = not compat and pruner.options.get("start_step") is None
        self._goal = goal
        self._running: defaultdict[int, _Progress] = defaultdict(_Progress)
        self._sorted_means: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))

    def restore(self, past: Sequence[Past]) -> None:
        for each in past:
            for step, value in each.reports:
                self.report(each.point.index, step, value)
            if has_ended(each.state):
                self.finish(each.point.index, each.state, each.value)

    def report(self, index: int, step: int, value: float) -> None:
        progress = self._running[index]
        progress.losses[step] = loss(value, self._goal)
        progress.best = min(progress.best, progress.losses[step])

    async def is_weak(self, index: int) -> bool:
        progress = self._running[index]
        count = len(progress.losses)
        if self._spares_step_0 and count == 1 and 0 in progress.losses:
            return False
        means = self._sorted_means.get(count)
        return count >= self._start and means is not None and progress.best > means[len(means) // 2]

    async def rule(self) -> PruneRule:
        options, means = {"n_warmup_steps": self._start}, self._sorted_means
        return prune_rule(
            "medianstop", options, self._goal, means, 0, spares_step_0=self._spares_step_0
        )

    def finish(self, index: int, state: State, value: float | None) -> None:
        progress = self._running.pop(index, None)
        if progress and state == "succeeded":
            for count, total in enumerate(itertools.accumulate(progress.losses.values()), 1):
                bisect.insort(self._sorted_means[count], total / count)


def _remembered(options: Mapping[str, Any]) -> int:
    """Enough trials for every count that the pruner waits for."""
    counts = [int(options[name]) + 1 for name in _WAITS_FOR if is_number(options.get(name))]
    if isinstance(wrapped := options.get("wrapped_pruner"), Mapping):
        counts.append(_remembered(wrapped))
    return max([_REMEMBERED, *counts])


class OptunaPruner(Pruner):
    def __init__(self, worker: Worker, pruner: Algorithm, goal: Goal | None, seed: int) -> None:
        def make() -> PrunerStudy:
            from .studies.pruning import PrunerStudy

            return PrunerStudy(pruner, goal, seed, self._remembered)

        self._remembered = _remembered(pruner.options)
        self._judge = Guest(worker, make)
        self._is_portable = pruner.name in PORTABLE_PRUNERS

    def restore(self, past: Sequence[Past]) -> None:
        running = [each for each in past if not has_ended(each.state)]
        ended = [each for each in past if has_ended(each.state)]
        valued = [each for each in ended if usable(each.state, each.value) is not None]
        others = [each for each in ended if usable(each.state, each.value) is None]
        kept = valued[-self._remembered :] + others[-self._remembered :] + running
        for each in sorted(kept, key=lambda each: each.point.index):
            self._recall(each)

    def _recall(self, past: Past) -> None:
        self._judge.post(lambda judge: judge.recall(past.point.index, past.reports))
        if has_ended(past.state):
            self.finish(past.point.index, past.state, past.value)

    def begin(self, point: Point) -> None:
        self._judge.post(lambda judge: judge.begin(point.index))

    def report(self, index: int, step: int, value: float) -> None:
        self._judge.post(lambda judge: judge.report(index, step, value))

    async def is_weak(self, index: int) -> bool:
        verdict = self._judge.call(lambda judge: judge.is_weak(index))
        await settled(verdict)
        return not verdict.cancelled() and verdict.result()

    async def rule(self) -> PruneRule | None:
        if not self._is_portable:
            return None
        await settled(rule := self._judge.call(lambda judge: judge.rule()))
        return None if rule.cancelled() or rule.exception() else rule.result()

    def finish(self, index: int, state: State, value: float | None) -> None:
        self._judge.post(lambda judge: judge.finish(index, state, value))
