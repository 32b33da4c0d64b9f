"""A search that an Optuna sampler guides, as the event loop sees it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from time import monotonic, perf_counter
from typing import TYPE_CHECKING, Any

import attrs

from ..config.algorithms import Algorithm
from ..model.ranking import Goal
from ..model.results import State
from .blind import Unseen, generator
from .guessing import Guesses
from .layout import Layout
from .options import OptionReader
from .parts import NoPoint, Past, Point, Source, has_ended, usable
from .worker import Guest, Worker, settled

if TYPE_CHECKING:
    from .studies.learner import Learner

_TPE_START_UP = 10
_WORTH_HIDING = 0.01  # of a trial's length
_MOST_AHEAD = 8


def host_learner(
    worker: Worker,
    layout: Layout,
    sampler: Algorithm,
    goal: Goal | None,
    seed: int,
    other_goals: Sequence[Goal] = (),
) -> Guest[Learner]:
    def make() -> Learner:
        from .studies.learner import Learner

        return Learner(layout, sampler, goal, seed, other_goals)

    return Guest(worker, make)


@attrs.frozen
class _Draw:
    parameters: Mapping[str, Any] | None  # None: the space is used up
    seconds: float


class _Pace:
    """Decides how many points to keep ready. Each of them misses the latest results."""

    def __init__(self, *, seeded: bool) -> None:
        self._began: dict[int, float] = {}
        self._draw = self._trial = 0.0
        self._most_at_once = 0
        self._seeded = seeded

    def begin(self, index: int) -> None:
        self._began[index] = monotonic()
        self._most_at_once = max(self._most_at_once, len(self._began))

    def drew(self, seconds: float) -> None:
        self._draw = _smooth(self._draw, seconds)

    def finish(self, index: int) -> None:
        if index in self._began:
            self._trial = _smooth(self._trial, monotonic() - self._began.pop(index))

    def ahead(self) -> int:
        if self._seeded and self._most_at_once <= 1:
            return 0  # or what a draw knows would depend on the clock
        if not self._trial or self._draw <= _WORTH_HIDING * self._trial:
            return 0
        return min(self._most_at_once, _MOST_AHEAD)


def _smooth(mean: float, latest: float) -> float:
    return 0.8 * mean + 0.2 * latest if mean else latest


class GuidedSearch(Source):
    """A source of points that asks an Optuna sampler.

    TPE's points are random until enough results are in, and those need no Optuna.
    TPE repeats no point while there are others. After that it ends if `ends`, or else repeats.
    """

    def __init__(
        self,
        worker: Worker,
        layout: Layout,
        sampler: Algorithm,
        goal: Goal | None,
        seed: int,
        *,
        ends: bool,
        other_goals: Sequence[Goal] = (),
    ) -> None:
        is_tpe = sampler.name == "tpe"
        self._results_needed = 0
        if is_tpe:
            options = OptionReader("search", sampler)
            self._results_needed = options.whole("n_startup_trials", _TPE_START_UP, least=0)
        self._layout, self._seed, self._ends = layout, seed, ends
        self.size = layout.count if ends else None
        # The loop uses this during start-up and the worker after it, never both.
        self._unseen = Unseen(layout) if is_tpe else None
        self._learner = host_learner(worker, layout, sampler, goal, seed, other_goals)
        self._others: dict[int, Sequence[float]] = {}
        self._finished: Sequence[Mapping[str, Any]] = ()  # by other runs
        self._ordered: deque[Future[_Draw]] = deque()
        self._latest: dict[int, tuple[int, float]] = {}
        self._pace = _Pace(seeded=sampler.seed is not None)
        self._worker = worker
        self._learns = sampler.name != "qmc"
        self._results = self._begun = self._batches = 0

    def restore(self, past: Sequence[Past]) -> None:
        self._learner.post(lambda learner: learner.reseed(len(past)))
        for each in past:
            self._recall(each)

    def learn(self, known: Sequence[Past], finished: Sequence[Mapping[str, Any]]) -> None:
        """Takes other runs' results, before any other call. The `finished` count as tried."""
        self._finished = finished
        if self._unseen:
            for parameters in finished:
                self._unseen.claim(parameters, is_fact=True)
        for each in known:
            self._teach(each)

    def _recall(self, past: Past) -> None:
        if self._unseen:
            self._unseen.claim(past.point.parameters, is_fact=True)
        self._teach(past)

    def _teach(self, past: Past) -> None:
        index, parameters = past.point.index, past.point.parameters
        self._learner.post(lambda learner: learner.adopt(index, parameters))
        if past.reports:
            self.report(index, *past.reports[-1])
        if has_ended(past.state):
            self.note_others(index, past.others or ())
            self.finish(index, past.state, past.value)

    def take(self, index: int) -> Point | NoPoint | None:
        if self._results_needed > 0:
            parameters = self._start_up(index)
        elif self._ordered and self._ordered[0].done():
            draw = self._ordered[0].result()
            parameters = draw.parameters
            if parameters is not None:
                self._ordered.popleft()
                self._pace.drew(draw.seconds)
                self._order(index + 1, self._pace.ahead())
        else:
            return None
        return NoPoint.EXHAUSTED if parameters is None else Point(index, parameters)

    async def prepare(self, index: int) -> None:
        self._order(index, 1)
        await settled(self._ordered[0])

    def begin(self, point: Point) -> None:
        self._pace.begin(point.index)
        self._begun += 1

    def adopt(self, point: Point) -> None:
        """Takes the next index for a point that a machine has begun from a guess."""
        if self._ordered:
            self._ordered.popleft()
        self._recall(Past(point, "running"))

    def avoid(self, guesses: Iterable[Mapping[str, Any]]) -> None:
        if self._unseen:
            self._unseen.avoid(guesses)

    @property
    def knowledge(self) -> tuple[int, int]:
        """Grows when guesses could be better: with results, and with points that are used up."""
        is_informed = self._learns and self._results_needed <= 0
        return self._results * is_informed, self._begun * bool(self._unseen and self._layout.count)

    def guesses(self) -> Guesses:
        self._batches += 1
        rng = generator(self._seed, -self._batches - 1000 * self._results)
        salt, unseen = rng.getrandbits(32), (self._unseen or Unseen(self._layout)).copy()
        for parameters in self._finished:
            unseen.claim(parameters)

        def fork() -> Future[Learner]:
            return self._learner.call(lambda learner: learner.fork(salt))

        informed = fork if self.knowledge[0] else None
        return Guesses(self._worker, self._layout, unseen, rng, informed, ends=self._ends)

    def report(self, index: int, step: int, value: float) -> None:
        self._latest[index] = (step, value)

    def note_others(self, index: int, others: Sequence[float]) -> None:
        self._others[index] = others

    def finish(self, index: int, state: State, value: float | None) -> None:
        latest, others = self._latest.pop(index, None), self._others.pop(index, ())
        self._pace.finish(index)
        if state == "pruned" or usable(state, value) is not None:
            self._results_needed -= 1
            self._results += 1
        self._learner.post(lambda learner: learner.tell(index, state, value, latest, others))

    def _start_up(self, index: int) -> Mapping[str, Any] | None:
        rng = generator(self._seed, index)
        parameters = self._unseen.draw(rng) if self._unseen else None
        if parameters is None and self._ends:
            return None
        chosen = self._layout.draw(rng) if parameters is None else parameters
        self._learner.post(lambda learner: learner.adopt(index, chosen))
        return chosen

    def _order(self, first: int, count: int) -> None:
        """Sees to it that `count` points from the index `first` on are drawn or being drawn."""
        while len(self._ordered) < count:
            self._ordered.append(self._order_one(first + len(self._ordered)))

    def _order_one(self, index: int) -> Future[_Draw]:
        def draw(learner: Learner) -> _Draw:
            began = perf_counter()
            parameters: Mapping[str, Any] | None = learner.suggest(index)
            if self._unseen and parameters is not None and not self._unseen.claim(parameters):
                other = self._unseen.draw(generator(self._seed, index))
                if other is not None:
                    learner.adopt(index, other)
                if other is not None or self._ends:
                    parameters = other
            return _Draw(parameters, perf_counter() - began)

        return self._learner.call(draw)
