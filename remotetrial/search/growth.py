"""Whether changed settings only add to a search, so that each earlier trial still belongs to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ..config.algorithms import BUDGET_SAMPLERS
from ..config.settings import SearchSettings
from ..config.spaces import fixed_value, without
from ..model.space import Dimension, Nested, Points, Product
from .axes import Curve, as_text, axis_of, has

_MOST_CHECKED = 5000  # values at each end of a range with steps


def has_grown(old: SearchSettings, new: SearchSettings) -> bool:
    """For settings with no `obstacle`. Unlike `==`, it sees the order of names, as a grid does."""
    return repr((old.space, old.repeat)) != repr((new.space, new.repeat))


def obstacle(old: SearchSettings, new: SearchSettings) -> str | None:
    """Why `new` is not `old` with more values, wider ranges or more repeats."""
    return next(_obstacles(old, new), None) if has_grown(old, new) else None


def _obstacles(old: SearchSettings, new: SearchSettings) -> Iterator[str]:
    before, after = old.repeat or {}, new.repeat or {}
    if before != after and new.sampler.name in BUDGET_SAMPLERS:
        yield f"the {new.sampler.name} search has promoted points by the repeats that they had"
    space, kept = old.space, dict(before)
    for name in after.keys() - before.keys():
        if (fixed := fixed_value(space, name)) is not None:
            kept[name], space = (fixed.value,), without(space, name)
        elif before:
            yield f"the earlier repeats have no `{name}`"
    for name, values in kept.items():
        for value in values:
            if as_text(value) not in map(as_text, after.get(name, ())):
                yield f"`repeat` would lose the value {as_text(value)} of `{name}`"
    if isinstance(space, Product) and isinstance(new.space, Product):
        yield from _losses(space.dimensions, new.space.dimensions)
    elif isinstance(space, Points) and isinstance(new.space, Points):
        for text in Counter(map(as_text, space.points)) - Counter(map(as_text, new.space.points)):
            yield f"`space` would lose the point {text}"
    else:
        yield "`space` would change between a list of points and a mapping"


def _losses(old: Mapping[str, Dimension], new: Mapping[str, Dimension]) -> Iterator[str]:
    for name in new:
        if name not in old:
            yield f"the earlier trials have no `{name}`"
    for name, was in old.items():
        now = new.get(name)
        if now is None:
            yield f"`space` would lose the parameter `{name}`"
        elif was == now and repr(was) == repr(now):  # to `==`, 1 is 1.0
            continue
        elif isinstance(was, Nested) and isinstance(now, Nested):
            branches = {as_text(each.name): each.dimensions for each in now.branches}
            for branch in was.branches:
                if (found := branches.get(as_text(branch.name))) is None:
                    yield f"`space` would lose the option {as_text(branch.name)} of `{name}`"
                else:
                    yield from _losses(branch.dimensions, found)
        elif isinstance(was, Nested) or isinstance(now, Nested):
            yield f"`{name}` would change between a nested choice and plain values"
        else:
            before, after = axis_of(was), axis_of(now)
            values: list[Any]
            if isinstance(before, Curve):
                values = [before.low, before.high]
                if before.count is None and not isinstance(after, Curve):
                    yield f"`{name}` would no longer be a continuous range"
            else:
                ends = range(before.count)[:_MOST_CHECKED], range(before.count)[-_MOST_CHECKED:]
                values = [before.nth(position) for end in ends for position in end]
            for value in values:
                if not has(after, value):
                    yield f"`space` would lose the value {as_text(value)} of `{name}`"
