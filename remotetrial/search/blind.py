"""Searches that learn nothing from results: listed points, grid and random."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any

from ..model.space import Points
from .axes import as_text
from .grid import Grid
from .layout import Layout
from .parts import NoPoint, Past, Point, Source

_REDRAWS = 50


def generator(seed: int, index: int) -> Random:
    """Each point has a generator of its own, so a resumed run has no state to recover."""
    return Random(f"{seed}/{index}")


class Unseen:
    """Finds points that were not tried yet."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # A continuous parameter in every point makes each one new, with nothing to remember.
        self._may_repeat = all(node.axis.count is not None for node in layout.root.values())
        self._seen: set[int] = set()
        self._avoided: set[int] = set()
        self._grid = Grid(layout, refine=True)
        self._walked = 0
        self._used_up = False

    def copy(self) -> Unseen:
        other = Unseen(self._layout)
        other._seen = self._seen | self._avoided
        return other

    def avoid(self, points: Iterable[Mapping[str, Any]]) -> None:
        """Until the next call, these count as tried."""
        if self._may_repeat:
            self._avoided = {hash(as_text(each)) for each in points}
            self._walked, self._used_up = 0, False

    def claim(self, parameters: Mapping[str, Any], *, is_fact: bool = False) -> bool:
        """Marks a point as tried, and says whether it was new. One that `is_fact` has begun."""
        if not self._may_repeat:
            return True
        mark = hash(as_text(parameters))
        if mark in self._seen or (mark in self._avoided and not is_fact):
            return False
        self._seen.add(mark)
        return True

    def draw(self, rng: Random) -> dict[str, Any] | None:
        """Claims a random point. None when the space is used up."""
        if self._used_up:
            return None
        for _ in range(_REDRAWS):
            if self.claim(drawn := self._layout.draw(rng)):
                return drawn
        # What is left is too unlikely to be hit by chance.
        while (listed := self._grid.point(self._walked)) is not None:
            self._walked += 1
            if self.claim(listed):
                return listed
        self._used_up = True
        return None


class _InOrder(Source):
    """A point's index is its position, until the space has grown.

    That moves the positions, so it then goes through them all again, past the points that it had.
    """

    def __init__(self, *, has_grown: bool) -> None:
        self._had = Counter[str]() if has_grown else None
        self._position = 0

    @abc.abstractmethod
    def _at(self, position: int) -> dict[str, Any] | None:
        """None past the end."""

    def restore(self, past: Sequence[Past]) -> None:
        if self._had is not None:
            self._had.update(as_text(each.point.parameters) for each in past)

    def take(self, index: int) -> Point | NoPoint:
        parameters = self._at(index) if self._had is None else self._next_new(self._had)
        return NoPoint.EXHAUSTED if parameters is None else Point(index, parameters)

    def _next_new(self, had: Counter[str]) -> dict[str, Any] | None:
        while (parameters := self._at(self._position)) is not None:
            self._position += 1
            if not had[text := as_text(parameters)]:
                break
            had[text] -= 1
        return parameters


class ListSearch(_InOrder):
    def __init__(self, space: Points, *, has_grown: bool) -> None:
        super().__init__(has_grown=has_grown)
        self._points = space.points
        self.size = len(space.points)

    def _at(self, position: int) -> dict[str, Any] | None:
        return dict(self._points[position]) if position < len(self._points) else None


class GridSearch(_InOrder):
    def __init__(self, layout: Layout, *, refine: bool, has_grown: bool) -> None:
        super().__init__(has_grown=has_grown)
        self._grid = Grid(layout, refine=refine)
        self.size = layout.count

    def _at(self, position: int) -> dict[str, Any] | None:
        return self._grid.point(position)


class RandomSearch(Source):
    """Independent draws, without end."""

    def __init__(self, layout: Layout, seed: int) -> None:
        self._layout, self._seed = layout, seed

    def take(self, index: int) -> Point:
        return Point(index, self._layout.draw(generator(self._seed, index)))


class ShuffledSearch(Source):
    """Random draws that never repeat, and end when the space is used up."""

    def __init__(self, layout: Layout, seed: int) -> None:
        self._unseen, self._seed = Unseen(layout), seed
        self.size = layout.count

    def restore(self, past: Sequence[Past]) -> None:
        for each in past:
            self._unseen.claim(each.point.parameters)

    def take(self, index: int) -> Point | NoPoint:
        parameters = self._unseen.draw(generator(self._seed, index))
        return NoPoint.EXHAUSTED if parameters is None else Point(index, parameters)
