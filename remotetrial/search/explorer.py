"""`Explorer` joins one search's source of points, its pruner and its mirror."""

from __future__ import annotations

import asyncio
import contextlib
import zlib
from collections.abc import Callable, Iterable

from ..config.settings import SearchSettings
from ..errors import ConfigError
from ..model.results import State
from ..model.space import Points
from .axes import Curve, Rounded
from .blind import GridSearch, ListSearch, RandomSearch, ShuffledSearch
from .budgeted import Bohb, hyperband
from .guided import GuidedSearch
from .layout import Layout
from .mirror import Mirror
from .options import OptionReader, no_goal
from .parts import NoPoint, Past, Point, Pruner, Source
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
        self._next = 0
        self._closed = False

    @property
    def size(self) -> int | None:
        """The number of points, if the search is known to run out."""
        return self._source.size

    def restore(self, past: Iterable[Past]) -> None:
        """Takes up a run from its journal. Call it once, before drawing, in index order."""
        if history := list(past):
            self._next = history[-1].point.index + 1
            for part in self._parts:
                part.restore(history)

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
        point = self._source.take(self._next)
        if isinstance(point, Point):
            self._next += 1
            for part in self._parts:
                part.begin(point)
        return point

    async def draw(self) -> Point | NoPoint:
        """The next point. Cancelling the wait loses none."""
        while (point := self.draw_now()) is None:
            await self._source.prepare(self._next)
        return point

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
    if name in ("tpe", "hyperband", "bohb") and goal is None:
        raise no_goal("search", name)
    if name == "hyperband":
        return hyperband(layout, sampler, goal, seed)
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
