"""What a search hands out, and what it is told when a run is resumed."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import attrs

from ..model.results import State


@attrs.frozen
class Point:
    """One trial's parameters. `index` counts a search's points from 0.

    `memo` is JSON that the journal keeps for the sampler, and hands back on resume.
    """

    index: int
    parameters: Mapping[str, Any]
    memo: Any = None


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
