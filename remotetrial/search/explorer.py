"""`Explorer` joins one search's source of points, its pruner and its mirror."""

from __future__ import annotations

import asyncio
import contextlib
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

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

_HEAD_START = 1.0  # for the first trials, before importing Optuna competes with them for the GIL


class Explorer:
    """Hands out points and hears their results. Every call comes from one event loop.

    `label` is unique to this search. It names the mirrored study, and stands in for a missing
    seed. `notify` shows a notice. What can be checked without Optuna raises `ConfigError` here,
    and the rest in `check`, or in the first `draw` or `should_prune` that needs Optuna.
    """

    def __init__(
        self, settings: SearchSettings, *, compat: bool, label: str, notify: Callable[[str], None]
    ) -> None:
        sampler = settings.sampler
        seed = zlib.crc32(label.encode()) if sampler.seed is None else sampler.seed
        self._worker = Worker()
        self._source = _source(self._worker, settings, seed, compat)
        self._pruner = _pruner(self._worker, settings, seed, compat)
        self._mirror: Mirror | None = None
        if settings.storage is not None:
            name = f"{settings.name}-{label}" if settings.name else label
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
        self._next = 0
        self._ran_out_at: int | None = None
        self._closed = False

    @property
    def size(self) -> int | None:
        """The number of points, if the search is known to run out."""
        return self._source.size if self._ran_out_at is None else self._ran_out_at

    def restore(self, past: Iterable[Past], ahead: Sequence[Point] = ()) -> None:
        """Takes up a run from its journal, with the points of `draw_ahead`. Call it once, first."""
        history = sorted(past, key=lambda each: each.point.index)
        indices = [each.point.index for each in history[-1:]] + [each.index for each in ahead]
        self._next = max(indices, default=-1) + 1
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
        point = self._source.take(self._next)
        if isinstance(point, Point):
            self._next += 1
        elif point is NoPoint.EXHAUSTED and self._is_blind:
            self._ran_out_at = self._next
        return point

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

    async def should_prune(self, index: int, step: int, value: float) -> bool:
        """Records an intermediate report, and says whether to stop its trial."""
        if self._closed:
            return False
        for part in self._parts:
            part.report(index, step, value)
        return self._pruner is not None and await self._pruner.is_weak(index)

    def finish(self, index: int, state: State, value: float | None) -> None:
        """Records a trial's end. To a sampler, success without a finite value is a failure."""
        if self._closed:
            return
        for part in self._parts:
            part.finish(index, state, value)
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


def _source(worker: Worker, settings: SearchSettings, seed: int, compat: bool) -> Source:
    space, sampler, goal = settings.space, settings.sampler, settings.goal
    if isinstance(space, Points):
        return ListSearch(space)
    name = sampler.name
    exhaustive = name == "bruteforce" or (compat and name in ("random", "tpe"))
    layout = Layout(space, distinct=exhaustive)
    if name in ("grid", "random", "bruteforce"):
        OptionReader("search", sampler).allow()
        if name == "bruteforce" or (name == "grid" and not compat):
            _refuse_endless(layout, name)
        if name == "grid":
            return GridSearch(layout, refine=compat)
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
    return GuidedSearch(worker, layout, sampler, goal, seed, ends=exhaustive)


def _pruner(worker: Worker, settings: SearchSettings, seed: int, compat: bool) -> Pruner | None:
    if settings.pruner is None:
        return None
    if settings.goal is None:
        raise no_goal("pruner", settings.pruner.name)
    if settings.pruner.name == "medianstop":
        return MedianStop(settings.pruner, settings.goal, compat=compat)
    return OptunaPruner(worker, settings.pruner, settings.goal, seed)


def _refuse_endless(layout: Layout, name: str) -> None:
    for path, axis in layout.axes.items():
        curve = axis.curve if isinstance(axis, Rounded) else axis
        if axis.count is None or (isinstance(curve, Curve) and curve.normal):
            raise ConfigError(
                f"`search`: {name} cannot list every value of `{path}`. Give it a list or a "
                "range with a `step`, or use `random` or `tpe`."
            )
