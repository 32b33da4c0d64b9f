"""What the parts of a search exchange, and their base classes. All run on the event loop."""

from __future__ import annotations

import abc
import enum
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs

from ..model.ranking import Goal, sign_of
from ..model.results import State
from ..runner.protocol import PruneRule


class Listener:
    """Hears each point's life. A part overrides what it has a use for."""

    def restore(self, past: Sequence[Past]) -> None:
        """The journal's points, before any other call."""

    def begin(self, point: Point) -> None:
        """A point was handed out."""

    def report(self, index: int, step: int, value: float) -> None:
        """An intermediate report."""

    def note_others(self, index: int, others: Sequence[float]) -> None:
        """The numbers of the objectives after the first, just before `finish`."""

    def finish(self, index: int, state: State, value: float | None) -> None:
        """A point's trial has ended."""


class Source(Listener, abc.ABC):
    """Where points come from."""

    size: int | None = None

    @abc.abstractmethod
    def take(self, index: int) -> Point | NoPoint | None:
        """The next point, or None if it has to be prepared first."""

    async def prepare(self, index: int) -> None:
        """Waits for the point that `take` did not have."""

    def possible_parents(self) -> set[int] | None:
        """The points that a later one may go on from. None if no point ever does."""
        return None


class Pruner(Listener, abc.ABC):
    @abc.abstractmethod
    async def is_weak(self, index: int) -> bool:
        """Whether to stop this trial, given the reports so far."""

    @abc.abstractmethod
    async def rule(self) -> PruneRule | None:
        """All that a machine needs to prune by itself, apart from `group`. None if it cannot."""


def has_ended(state: State) -> bool:
    return state not in ("waiting", "running")


def usable(state: State, value: float | None) -> float | None:
    """The value, if a sampler may learn from it."""
    return value if state == "succeeded" and value is not None and math.isfinite(value) else None


def loss(value: float | None, goal: Goal | None) -> float:
    """Lower is better, and no finite value is worst."""
    if value is None or not math.isfinite(value):
        return math.inf
    return sign_of(goal) * value


@attrs.frozen
class Point:
    """One trial's parameters. `index` counts a search's points from 0.

    `memo` is JSON that the journal keeps for the sampler, and hands back on resume.
    """

    index: int
    parameters: Mapping[str, Any]
    memo: Any = None
    parent: int | None = None  # the index of the point whose checkpoint it may go on from


class NoPoint(enum.Enum):
    NOT_YET = enum.auto()  # ask again after the next result
    EXHAUSTED = enum.auto()


@attrs.frozen
class Past:
    """A point from the journal. One that is waiting or running will be finished later."""

    point: Point
    state: State
    value: float | None = None
    reports: tuple[tuple[int, float], ...] = ()
    others: Sequence[float] | None = ()  # the objectives after the first; None if one is missing


@attrs.define
class MirroredTrial:
    """A trial on its way to `storage`, with the reports that are not written yet."""

    point: Point
    state: State = "running"
    value: float | None = None
    others: Sequence[float] = ()
    reports: list[tuple[int, float]] = attrs.field(factory=list)
    began: datetime = attrs.field(factory=datetime.now)  # Optuna's times are local and naive
    ended: datetime | None = None
