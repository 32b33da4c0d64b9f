"""Warnings about a search that would run, but probably not the trials its author meant."""

from __future__ import annotations

from collections.abc import Iterator

from ..command import Template
from ..model.settings import SearchSettings
from ..model.space import Choice, Constant, Points, Space
from .nodes import listed
from .spaces import count_listed


def space_warnings(search: SearchSettings, command: str | None) -> list[str]:
    """A function has no `command`. None is an error: a script may read its parameters itself."""
    return [*_pair_for_range(search), *(_not_passed(search.space, command) if command else ())]


def _pair_for_range(search: SearchSettings) -> Iterator[str]:
    if isinstance(search.space, Points) or search.sampler.name != "grid" or not search.trials:
        return
    count = count_listed(search.space.dimensions)
    if count is None or count >= search.trials:
        return
    for name, dimension in search.space.dimensions.items():
        match dimension:
            case Choice([low, high]) if {type(low), type(high)} <= {int, float} and low < high:
                form = "int" if type(low) is type(high) is int else "uniform"
                yield (
                    f"The space has only {count} points, so there will be {count} trials and not "
                    f"{search.trials}. `{name}` lists two choices; a range is written "
                    f'{{"{form}": [{low}, {high}]}}.'
                )
                return


def _not_passed(space: Space, command: str) -> Iterator[str]:
    varies = _varies(space)
    unused = Template(command).unused(varies)
    slips = [name for name in unused if f"{{{name}}}" in command.replace("${", "")]
    for name in slips:
        yield f"In `command`, {{{name}}} stays as it is. For the parameter, write {{{{{name}}}}}."
    left_out = [name for name in unused if varies[name] and name not in slips]
    if left_out and len(unused) < len(varies):
        yield (
            f"The search varies {listed(left_out)}, which `command` does not pass. Add "
            f"{{{{{left_out[0]}}}}} to it, unless the script reads its parameters itself."
        )


def unpassed(space: Space, command: Template) -> list[str]:
    """The parameters that vary, and that no placeholder passes."""
    varies = _varies(space)
    return [name for name in command.unused(varies) if varies[name]]


def _varies(space: Space) -> dict[str, bool]:
    """For each parameter, whether it has more than one value."""
    if isinstance(space, Points):
        names = dict.fromkeys(name for point in space.points for name in point)
        first = space.points[0] if space.points else {}
        return {name: any(p.get(name) != first.get(name) for p in space.points) for name in names}
    return {
        name: len(each.options) > 1 if isinstance(each, Choice) else not isinstance(each, Constant)
        for name, each in space.dimensions.items()
    }
