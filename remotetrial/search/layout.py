"""A space as a tree of named axes, and the way between parameters and coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from random import Random
from typing import Any, TypeAlias

import attrs

from ..model.space import Choice, Dimension, Nested, Product
from .axes import Axis, Options, as_text, axis_of, has

BRANCH_KEY = "_name"

Pick: TypeAlias = Callable[[str, Axis], float]


@attrs.frozen
class AxisNode:
    """One parameter. A nested choice has the branches' names on its axis, and a group for each."""

    path: str
    axis: Axis
    branches: tuple[Group, ...] = ()


Group: TypeAlias = Mapping[str, AxisNode]


class Layout:
    """A space as named axes. `axes` has each by its path, such as `lr` or `layer.conv.size`.

    With `distinct`, an option that is listed twice counts once.
    """

    def __init__(self, space: Product, *, distinct: bool = False) -> None:
        self.axes: dict[str, Axis] = {}
        self._distinct = distinct
        self.root = self._group(space.dimensions, "")
        self.count = _count(self.root)

    def _group(self, dimensions: Mapping[str, Dimension], prefix: str) -> Group:
        return {name: self._node(each, prefix + name) for name, each in dimensions.items()}

    def _node(self, dimension: Dimension, path: str) -> AxisNode:
        while path in self.axes:  # names may hold dots, and branches may share a name
            path += "'"
        if isinstance(dimension, Nested):
            names = self.axes[path] = Options(branch.name for branch in dimension.branches)
            groups = (self._group(b.dimensions, f"{path}.{b.name}.") for b in dimension.branches)
            return AxisNode(path, names, tuple(groups))
        if self._distinct and isinstance(dimension, Choice):
            dimension = Choice(tuple({as_text(each): each for each in dimension.options}.values()))
        self.axes[path] = axis_of(dimension)
        return AxisNode(path, self.axes[path])

    def build(self, pick: Pick) -> dict[str, Any]:
        """The parameters at the coordinates that `pick` gives. Other branches are not asked."""
        return _build(self.root, pick)

    def draw(self, rng: Random) -> dict[str, Any]:
        return self.build(lambda _, axis: axis.draw(rng))

    def flatten(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The values by path. What does not belong to this space is left out."""
        return _flatten(self.root, parameters)

    def locate(self, parameters: Mapping[str, Any]) -> dict[str, float]:
        """The coordinates by path. What does not belong to this space is left out."""
        flat = self.flatten(parameters).items()
        return {p: at for p, value in flat if (at := self.axes[p].encode(value)) is not None}

    def can_locate(self, parameters: Mapping[str, Any]) -> bool:
        """Whether they have a coordinate on each axis of their branches that varies."""
        located, missing = self.locate(parameters), []

        def pick(path: str, axis: Axis) -> float:
            if path not in located and axis.count != 1:
                missing.append(path)
            return located.get(path, 0)

        self.build(pick)
        return not missing

    def holds(self, parameters: Mapping[str, Any]) -> bool:
        """Whether they are exactly a point of this space."""
        return _holds(self.root, parameters)


def _holds(group: Group, parameters: Mapping[str, Any]) -> bool:
    def fits(node: AxisNode, value: Any) -> bool:
        if not node.branches:
            return has(node.axis, value)
        at = node.axis.encode(value.get(BRANCH_KEY)) if isinstance(value, Mapping) else None
        return at is not None and _holds(
            node.branches[int(at)], {k: v for k, v in value.items() if k != BRANCH_KEY}
        )

    return group.keys() == parameters.keys() and all(fits(group[n], parameters[n]) for n in group)


def _count(group: Group) -> int | None:
    counts: list[int] = []
    for node in group.values():
        parts = [_count(branch) for branch in node.branches] or [node.axis.count]
        if None in parts:
            return None
        counts.append(sum(filter(None, parts)))
    return math.prod(counts)


def _build(group: Group, pick: Pick) -> dict[str, Any]:
    parameters = {}
    for name, node in group.items():
        coordinate = pick(node.path, node.axis)
        value = node.axis.decode(coordinate)
        if node.branches:
            value = {BRANCH_KEY: value, **_build(node.branches[int(coordinate)], pick)}
        parameters[name] = value
    return parameters


def _flatten(group: Group, parameters: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, node in group.items():
        if name not in parameters:
            continue
        value = parameters[name]
        if not node.branches:
            flat[node.path] = value
        elif isinstance(value, Mapping):
            for at, branch in enumerate(node.branches):
                if node.axis.nth(at) == value.get(BRANCH_KEY) and branch.keys() <= value.keys():
                    flat |= {node.path: value[BRANCH_KEY], **_flatten(branch, value)}
                    break
    return flat
