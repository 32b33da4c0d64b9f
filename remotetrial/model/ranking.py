"""The one rule by which trials are ranked, for the engine, the record and the page."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

Goal: TypeAlias = Literal["maximize", "minimize"]


class Scored(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def state(self) -> str: ...
    @property
    def value(self) -> Any: ...


T = TypeVar("T", bound=Scored)


def sign_of(goal: Goal | None) -> int:
    """A value times this is lower where it is better."""
    return -1 if goal == "maximize" else 1


def leaders(trials: Iterable[T], goal: Goal | None, most: int) -> list[T]:
    """The best succeeded trials that have a number, best first. The earlier one wins a tie."""
    sign = sign_of(goal)
    valued = filter(is_scored, trials)
    return heapq.nsmallest(most, valued, lambda t: (sign * t.value, t.number)) if goal else []


def best_of(trials: Iterable[T], goal: Goal | None) -> T | None:
    return next(iter(leaders(trials, goal, 1)), None)


def is_scored(trial: Scored) -> bool:
    return trial.state == "succeeded" and is_number(trial.value)


def is_number(value: Any) -> bool:
    """Whether it is a finite number. A boolean is none."""
    return type(value) is int or (isinstance(value, float) and math.isfinite(value))
