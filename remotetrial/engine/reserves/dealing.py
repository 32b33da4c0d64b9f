"""Deals trials to reserves so that all of them would run out together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import attrs

T = TypeVar("T")

_UNEVEN = 0.03  # the share of a reserve's length by which another must be shorter, for a move


@attrs.define(eq=False)
class Line:
    """A machine's reserve, measured in the seconds that it lasts."""

    name: str
    costs: Mapping[int, float]  # by group: the seconds that one more trial adds
    horizons: Mapping[int, float]  # by group: the length from which it takes no more
    length: float
    room: int  # for more trials

    def takes(self, group: int) -> bool:
        return self.room > 0 and group in self.costs and self.length < self.horizons[group]

    def change(self, group: int, count: int) -> None:
        self.length += count * self.costs[group]
        self.room -= count


def soonest(lines: Iterable[Line], group: int) -> Line | None:
    """The line in which one more trial would be done first."""
    takers = (line for line in lines if line.takes(group))
    return min(takers, key=lambda line: line.length + line.costs[group], default=None)


def surplus(line: Line, last_first: Iterable[tuple[T, int]], lines: Sequence[Line]) -> Iterator[T]:
    """Those of a line's trials, given with their groups, that another line would finish sooner."""
    others = [each for each in lines if each is not line]
    margin = _UNEVEN * line.length
    for trial, group in last_first:
        other = soonest(others, group)
        if other is None or other.length + other.costs[group] + margin >= line.length:
            return
        line.change(group, -1)
        other.change(group, 1)
        margin = 1e-6  # once it is worth moving any, they are made even
        yield trial
