"""Which Slurm jobs the waiting trials need, and which to ask for next. No I/O."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

import attrs

from ...model.machine import Machine
from ..groups import Group
from .allocation import Allocation
from .sizes import Size, bulk, settings


@attrs.define
class Plan:
    needed: set[Allocation] = attrs.field(factory=set)
    ask: list[tuple[Group, Size]] = attrs.field(factory=list)
    make_room: Allocation | None = None  # it must end, so that a larger one can be asked for


def plan(
    machine: Machine,
    waiting: Mapping[Group, int],
    allocations: Sequence[Allocation],
    spare: Sequence[Allocation],
    refused: Container[int],
) -> Plan:
    """`spare` are the allocations that have no trial yet. Larger trials are served first."""
    result = Plan()
    free = settings(machine).max_jobs - len(allocations)
    soonest = sorted(spare, key=lambda each: not each.started)
    for group in sorted(waiting, key=lambda group: bulk(group.request), reverse=True):
        request, left, size = group.request, waiting[group], Size.of(machine, group.request)
        for each in soonest:
            if left > 0 and each not in result.needed and _suits(each, group):
                result.needed.add(each)
                left -= each.size.trials(machine, request)
        if group.number in refused or not size.holds(request):
            continue
        served = any(_suits(each, group) for each in allocations)
        served = served or any(asked.holds(request) for _, asked in result.ask)
        if not (served or free > 0 or result.ask or any(each.leaving for each in allocations)):
            others = [each for each in reversed(allocations) if each not in result.needed]
            larger = [other for other in waiting if bulk(other.request) > bulk(request)]
            others = [each for each in others if not any(_suits(each, one) for one in larger)]
            result.make_room = result.make_room or next(iter(others), None)
        while left > 0 and free > 0:
            result.ask.append((group, size))
            left, free = left - size.trials(machine, request), free - 1
    return result


def _suits(allocation: Allocation, group: Group) -> bool:
    return allocation.size.holds(group.request) and group.number not in allocation.unfit
