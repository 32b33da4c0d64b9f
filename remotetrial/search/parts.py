"""What the parts of a search have in common. All their methods run on the event loop."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence

from ..model.results import State
from ..model.settings import Goal
from .points import NoPoint, Past, Point


class Listener:
    """Hears each point's life. A part overrides what it has a use for."""

    def restore(self, past: Sequence[Past]) -> None:
        """The journal's points, before any other call."""

    def begin(self, point: Point) -> None:
        """A point was handed out."""

    def report(self, index: int, step: int, value: float) -> None:
        """An intermediate report."""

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


class Pruner(Listener, abc.ABC):
    @abc.abstractmethod
    async def is_weak(self, index: int) -> bool:
        """Whether to stop this trial, given the reports so far."""


def has_ended(state: State) -> bool:
    return state not in ("waiting", "running")


def usable(state: State, value: float | None) -> float | None:
    """The value, if a sampler may learn from it."""
    return value if state == "succeeded" and value is not None and math.isfinite(value) else None


def loss(value: float | None, goal: Goal | None) -> float:
    """Lower is better, and no finite value is worst."""
    if value is None or not math.isfinite(value):
        return math.inf
    return -value if goal == "maximize" else value
