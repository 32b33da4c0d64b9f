"""The n-th point of a grid, found by arithmetic and without listing the points before it.

A grid grows in rounds. Round 0 has every value of the listed axes and the median of each curve,
and each later round halves the gaps between a curve's quantiles. Every part lists its older
values first, so a position means the same value in all rounds.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Protocol

from .axes import Axis, Curve, Rounded
from .layout import BRANCH_KEY, AxisNode, Group, Layout

_ROUNDS = 54  # past this, floats cannot tell neighbouring quantiles apart


class _Part(Protocol):
    def size(self, depth: int, /) -> int:
        """How many values there are by the end of that round. Before round 0 there are none."""

    def nth(self, position: int, /) -> Any: ...


class Grid:
    """The last name varies fastest. With `refine`, rounded ranges also come by quantile."""

    def __init__(self, layout: Layout, *, refine: bool) -> None:
        self._count = layout.count
        self._root = _Product(layout.root, refine)

    def point(self, position: int) -> dict[str, Any] | None:
        """None past the end."""
        if self._count is not None and position >= self._count:
            return None
        if all(self._root.size(depth) <= position for depth in range(_ROUNDS)):
            return None
        return self._root.nth(position)


def _part(node: AxisNode, refine: bool) -> _Part:
    if node.branches:
        return _Branches(node, refine)
    if isinstance(node.axis, Rounded) and refine:
        return _Bisected(node.axis)
    return _Plain(node.axis)


def _round_of(part: _Part, position: int) -> int:
    return next(depth for depth in range(_ROUNDS) if position < part.size(depth))


class _Plain:
    def __init__(self, axis: Axis) -> None:
        self._axis = axis

    def size(self, depth: int) -> int:
        if isinstance(self._axis, Curve) and self._axis.count is None:
            return (1 << (depth + 1)) - 1
        return (self._axis.count or 0) if depth >= 0 else 0

    def nth(self, position: int) -> Any:
        return self._axis.nth(position)


class _Bisected:
    """A rounded range in the order in which halving its quantiles meets each value."""

    def __init__(self, axis: Rounded) -> None:
        self._axis = axis
        self._order: list[int] = []
        self._met: set[int] = set()
        self._sizes = [0]
        self._gaps = [(0.0, 1.0)]

    def size(self, depth: int) -> int:
        while len(self._sizes) <= depth + 1:
            self._halve()
        return self._sizes[depth + 1]

    def nth(self, position: int) -> float:
        return self._axis.nth(self._order[position])

    def _halve(self) -> None:
        halves = []
        for left, right in self._gaps:
            first, last = self._axis.position_at(left), self._axis.position_at(right)
            if last - first <= 1 and first in self._met and last in self._met:
                continue
            middle = (left + right) / 2
            if (position := self._axis.position_at(middle)) not in self._met:
                self._met.add(position)
                self._order.append(position)
            halves += [(left, middle), (middle, right)]
        self._gaps = halves
        self._sizes.append(len(self._order))


class _Product:
    def __init__(self, group: Group, refine: bool) -> None:
        self._parts = {name: _part(node, refine) for name, node in group.items()}
        self.size = functools.cache(self._size)

    def _size(self, depth: int) -> int:
        return math.prod(part.size(depth) for part in self._parts.values()) if depth >= 0 else 0

    def nth(self, position: int) -> dict[str, Any]:
        depth = _round_of(self, position)
        # Both count the combinations of the names that are still to be chosen. The stale ones
        # were listed in an earlier round, and matter only while every choice so far is old.
        total, stale = self.size(depth), self.size(depth - 1)
        position -= stale
        point = {}
        for name, part in self._parts.items():
            old = part.size(depth - 1) if stale else 0
            total //= part.size(depth)
            stale = stale // old if old else 0
            behind_old = old * (total - stale)
            if position < behind_old:
                chosen, position = divmod(position, total - stale)
            else:
                chosen, position = divmod(position - behind_old, total)
                chosen, stale = chosen + old, 0
            point[name] = part.nth(chosen)
        return point


class _Branches:
    def __init__(self, node: AxisNode, refine: bool) -> None:
        self._names = node.axis
        self._branches = [_Product(group, refine) for group in node.branches]

    def size(self, depth: int) -> int:
        return sum(branch.size(depth) for branch in self._branches)

    def nth(self, position: int) -> dict[str, Any]:
        depth = _round_of(self, position)
        position -= self.size(depth - 1)
        for at, branch in enumerate(self._branches):
            old = branch.size(depth - 1)
            if position < (new := branch.size(depth) - old):
                return {BRANCH_KEY: self._names.nth(at), **branch.nth(old + position)}
            position -= new
        raise IndexError(position)
