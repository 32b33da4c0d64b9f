"""`Explorer` joins one search's source of points, its pruner and its mirror."""

from __future__ import annotations

import asyncio
import contextlib
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ..config.algorithms import BUDGET_SAMPLERS
from ..config.settings import SearchSettings
from ..errors import ConfigError
from ..model.results import State
from ..model.space import Points
from ..runner.protocol import PruneRule
from .asha import Asha
from .axes import Curve, Rounded
from .blind import GridSearch, ListSearch, RandomSearch, ShuffledSearch
from .budgeted import Bohb, hyperband
from .guessing import Guesses
from .guided import GuidedSearch
from .layout import Layout
from .mirror import Mirror
from .options import OptionReader, no_goal
from .parts import NoPoint, Past, Point, Pruner, Source
from .pbt import Pbt
from .pruners import MedianStop, OptunaPruner
from .worker import Worker, settled

if TYPE_CHECKING:
    from .warm import WarmStart

_MOST_PASSED = 200  # draws in a row that `warm_start` has finished, beyond what chance explains
_HEAD_START = 1.0  # for the first trials, before importing Optuna competes with them for the GIL


class Explorer:
    """Hands out points and hears their results. Every call comes from one event loop.

    `label` is unique to this search. It names the mirrored study, and stands in for a missing
    seed. `growths` counts the times that `resume` added to it. A trial's reports and its end come
    with its `key`. `notify` shows a notice. What can be checked without Optuna raises `ConfigError`
    here, and the rest in `check`, or in the first `draw` or `should_prune` that needs Optuna.
    """

    def __init__(
        self,
        settings: SearchSettings,
        *,
        compat: bool,
        label: str,
        notify: Callable[[str], None],
        warm: WarmStart | None = None,
        growths: int = 0,
    ) -> None:
        sampler = settings.sampler
        seed = zlib.crc32(label.encode()) if sampler.seed is None else sampler.seed
        self._worker = Worker()
        self._source = _source(self._worker, settings, seed, compat, growths > 0)
        self._pruner = _pruner(self._worker, settings, seed, compat)
        self._mirror: Mirror | None = None
        if settings.storage is not None:
            name = f"{settings.name}-{label}" if settings.name else label
            # A stored study can take neither a new choice nor a new mean for a finished trial.
            name += f"-grown-{growths}" if growths else ""
            self._mirror = Mirror(self._worker, settings, name, notify)
        self._parts = [part for part in (self._source, self._pruner, self._mirror) if part]
        self._can_wait = (
            sampler.name in ("tpe", "bohb")
            and (sampler.name == "bohb" or sampler.options.keys() <= {"n_startup_trials"})
            and not isinstance(self._pruner, OptunaPruner)
            and self._mirror is None
        )
        self._is_blind = isinstance(settings.space, Points) or not settings.learns
        self._guided = self._source if isinstance(self._source, GuidedSearch) else None
        self._next = self._taken = 0  # the next index, and how many points there are so far
        self._ran_out_at: int | None = None
        self._closed = False
        self._warm, finished = warm, warm.finished() if warm else []
        self._finished, self._passed = len(finished), 0
        if warm and self._guided and not isinstance(settings.space, Points):
            self._guided.learn(warm.teachable(Layout(settings.space)), finished)
            self._next = warm.indices

    @property
    def size(self) -> int | None:
        """The number of points, if the search is known to run out."""
        if self._ran_out_at is not None or self._source.size is None:
            return self._ran_out_at
        return self._source.size - self._finished

    def key(self, index: int, parameters: Mapping[str, Any]) -> int:
        """The number by which one trial of the point `index` is known here."""
        return index

    def restore(self, past: Iterable[Past], ahead: Sequence[Point] = ()) -> None:
        """Takes up a run from its journal, with the points of `draw_ahead`. Call it once, first."""
        history = sorted(map(_as_heard, past), key=lambda each: each.point.index)
        indices = [each.point.index for each in history[-1:]] + [each.index for each in ahead]
        self._next = max(self._next, max(indices, default=-1) + 1)
        self._taken = len(history) + len(ahead)
        if warm := self._warm:  # after a growth, the other runs may have finished some of these too
            ours = [*(each.point for each in history), *ahead]
            self._finished -= warm.count_finished(point.parameters for point in ours)
        for part in self._parts if history else ():
            part.restore(history)
        if ahead:
            self._source.restore([Past(point, "waiting") for point in ahead])

    async def check(self, *, head_start: bool = True) -> None:
        """Loads what the search needs, and raises `ConfigError` if it cannot work."""
        if not self._worker.has_guests:
            return
        if self._can_wait and head_start:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEAD_START):
                    await self._worker.wanted()
        loaded = self._worker.call(lambda: None)
        await settled(loaded)
        if not loaded.cancelled():
            loaded.result()

    def draw_now(self) -> Point | NoPoint | None:
        """The next point if it is at hand. None means: await `draw`."""
        if self._closed:
            return NoPoint.EXHAUSTED
        if isinstance(point := self._take(), Point):
            self._begin(point)
        return point

    async def draw(self) -> Point | NoPoint:
        """The next point. Cancelling the wait loses none."""
        while (point := self.draw_now()) is None:
            await self._source.prepare(self._next)
        return point

    def _take(self) -> Point | NoPoint | None:
        while isinstance(point := self._source.take(self._next), Point):
            self._next += 1
            known = self._warm.result_of(point.parameters) if self._warm else None
            if known is None:
                self._taken, self._passed = self._taken + 1, 0
                return point
            self._source.begin(point)
            self._source.note_others(point.index, known.others or ())
            self._source.finish(point.index, known.state, known.value)
            self._passed += 1
            if self._has_only_finished_points():
                point = NoPoint.EXHAUSTED
                break
        if point is NoPoint.EXHAUSTED and self._is_blind:
            self._ran_out_at = self._taken
        return point

    def _has_only_finished_points(self) -> bool:
        """For a sampler that never runs out, and keeps drawing what `warm_start` has finished."""
        by_chance = (20 if self._is_blind else 1) * self._finished
        return self._source.size is None and self._passed > _MOST_PASSED + by_chance

    def _begin(self, point: Point) -> None:
        for part in () if self._closed else self._parts:
            part.begin(point)

    def possible_parents(self) -> set[int] | None:
        return self._source.possible_parents()

    # For reserves

    def draw_ahead(self) -> Point | None:
        """The next point of a search that learns nothing. It counts only from `adopt` on."""
        point = self._take() if self._is_blind and not self._closed else None
        return point if isinstance(point, Point) else None

    def guesses(self) -> Guesses | None:
        """For a search that learns, and does not wait for rounds."""
        return self._guided.guesses() if self._guided else None

    @property
    def knowledge(self) -> tuple[int, int]:
        return self._guided.knowledge if self._guided else (0, 0)

    def adopt(self, parameters: Mapping[str, Any], index: int | None) -> Point:
        """Hands out a point of `draw_ahead` or, with no `index`, a guess."""
        point = Point(self._next if index is None else index, parameters)
        if index is None and self._guided:
            self._next += 1
            self._guided.adopt(point)
        self._begin(point)
        return point

    def avoid(self, guesses: Iterable[Mapping[str, Any]]) -> None:
        """Until the next call, these count as tried."""
        if self._guided:
            self._guided.avoid(guesses)

    async def prune_rule(self) -> PruneRule | None:
        return await self._pruner.rule() if self._pruner and not self._closed else None

    # Results

    async def should_prune(self, key: int, step: int, value: float) -> bool:
        """Records an intermediate report, and says whether to stop its trial."""
        if self._closed:
            return False
        for part in self._parts:
            part.report(key, step, value)
        return self._pruner is not None and await self._pruner.is_weak(key)

    def finish(
        self, key: int, state: State, value: float | None, others: Sequence[float] | None = ()
    ) -> None:
        """Records a trial's end. To a sampler, success without a finite value is a failure.

        `others` are the numbers of the objectives after the first, or None if one is missing.
        """
        if self._closed:
            return
        for part in self._parts:
            if others:
                part.note_others(key, others)
            part.finish(key, state, None if others is None else value)
        self._worker.start()

    async def aclose(self) -> None:
        """Completes the mirror, where unfinished points become failures, and ends the thread."""
        if self._closed:
            return
        self._closed = True
        try:
            if self._mirror:
                await self._mirror.aclose()
        finally:
            self._worker.stop()
        await self._worker.join()


def _as_heard(past: Past) -> Past:
    return attrs.evolve(past, value=None) if past.others is None else past


def _source(
    worker: Worker, settings: SearchSettings, seed: int, compat: bool, has_grown: bool
) -> Source:
    space, sampler, goal = settings.space, settings.sampler, settings.direction
    if isinstance(space, Points):
        return ListSearch(space, has_grown=has_grown)
    name = sampler.name
    exhaustive = name == "bruteforce" or (compat and name in ("random", "tpe"))
    layout = Layout(space, distinct=exhaustive)
    if name in ("grid", "random", "bruteforce"):
        OptionReader("search", sampler).allow()
        if name == "bruteforce" or (name == "grid" and not compat):
            _refuse_endless(layout, name)
        if name == "grid":
            return GridSearch(layout, refine=compat, has_grown=has_grown)
        return ShuffledSearch(layout, seed) if exhaustive else RandomSearch(layout, seed)
    if name in ("tpe", *BUDGET_SAMPLERS) and goal is None:
        raise no_goal("search", name)
    if name == "hyperband":
        return hyperband(layout, sampler, goal, seed)
    if name == "asha":
        return Asha(layout, sampler, goal, seed)
    if name == "pbt":
        return Pbt(layout, sampler, goal, seed, compat=compat)
    if name == "bohb":
        return Bohb(worker, layout, sampler, goal, seed)
    others = [each for _, each in settings.criteria.objectives[1:]]
    return GuidedSearch(worker, layout, sampler, goal, seed, ends=exhaustive, other_goals=others)


def _pruner(worker: Worker, settings: SearchSettings, seed: int, compat: bool) -> Pruner | None:
    if settings.pruner is None:
        return None
    if settings.goal is None:
        raise no_goal("pruner", settings.pruner.name)
    if settings.pruner.name == "medianstop":
        return MedianStop(settings.pruner, settings.direction, compat=compat)
    return OptunaPruner(worker, settings.pruner, settings.direction, seed)


def _refuse_endless(layout: Layout, name: str) -> None:
    for path, axis in layout.axes.items():
        curve = axis.curve if isinstance(axis, Rounded) else axis
        if axis.count is None or (isinstance(curve, Curve) and curve.normal):
            raise ConfigError(
                f"`search`: {name} cannot list every value of `{path}`. Give it a list or a "
                "range with a `step`, or use `random` or `tpe`."
            )
