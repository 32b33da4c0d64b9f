"""Splits each `concurrency` among the machines, so that it holds when they cannot ask anyone.

For each limit, the machines' shares add up to no more than the limit, and so do the larger of each
one's share and its running trials. One share is therefore lowered, and that confirmed, before
another is raised or passed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from ...scheduler import Withheld
from ..groups import Group
from ..turns import Turns
from .book import Book, Depot

Scope: TypeAlias = int | None  # a group, or the whole run


def split(
    limit: int, running: Mapping[str, int], before: Mapping[str, int], *sizes: Mapping[str, float]
) -> dict[str, int]:
    """Serves what runs, then the shares `before`, and then evenly up to each of `sizes` in turn."""
    shares = dict.fromkeys(running, 0)
    kept = {name: min(before[name], sizes[-1][name]) for name in shares}
    for wishes in (running, kept, *sizes):
        while (left := limit - sum(shares.values())) > 0:
            if not (short := [name for name in shares if shares[name] + 1 <= wishes[name]]):
                break
            for name in sorted(short, key=shares.__getitem__)[:left]:
                shares[name] += 1
    return shares


class Shares:
    def __init__(self, book: Book, turns: Turns, groups: Mapping[int, Group]) -> None:
        self._book = book
        self._turns = turns
        self._groups = groups
        self._withheld: Counter[Scope] = Counter()

    def _taken(self, depot: Depot, scope: Scope) -> int:
        running = self._turns.scheduler.running_on(depot.name, scope)
        return max(running, depot.shares.get(scope, 0))

    def is_passed(self, group: int) -> bool:
        """Whether the machines could pass a limit, if they lost us with what is now booked."""
        scheduler, depots = self._turns.scheduler, self._book.depots.values()
        for scope in (None, group):
            if (limit := scheduler.limits.get(scope)) is not None:
                spare = sum(self._unused(depot, scope) for depot in depots if not depot.is_lost)
                if spare and scheduler.running(scope) + spare > limit:
                    return True
        return False

    def _unused(self, depot: Depot, scope: Scope) -> int:
        return self._taken(depot, scope) - self._turns.scheduler.running_on(depot.name, scope)

    def withhold(self) -> None:
        """Keeps the scheduler from the shares of machines that may be using them."""
        withheld: Counter[Scope] = Counter()
        for depot in self._book.depots.values():
            for scope in depot.shares if depot.may_be_alone else ():
                withheld[scope] += self._unused(depot, scope)
        for scope in withheld.keys() | self._withheld.keys():
            if withheld[scope] != self._withheld[scope]:
                self._turns.tell(Withheld(scope, withheld[scope]))
        self._withheld = withheld

    def allot(
        self, slots: Mapping[Depot, Mapping[int, tuple[float, int]]]
    ) -> dict[Depot, dict[Scope, int]]:
        """What each machine in reach may be told now. `slots` are its likely and most, by group."""
        scheduler = self._turns.scheduler
        allotted: dict[Depot, dict[Scope, int]] = {depot: {} for depot in slots}
        for scope, limit in scheduler.limits.items():
            if not slots or (scope is not None and scope not in self._groups):
                continue
            running = {depot.name: scheduler.running_on(depot.name, scope) for depot in slots}
            elsewhere = scheduler.running(scope) - sum(running.values()) + self._withheld[scope]
            before = {depot.name: depot.shares.get(scope, 0) for depot in slots}
            sizes = (
                {
                    depot.name: max(
                        (n[at] for g, n in its.items() if scope in (None, g)), default=0
                    )
                    for depot, its in slots.items()
                }
                for at in (0, 1)
            )
            shares = split(limit - elsewhere, running, before, *sizes)
            must_wait = any(shares[name] < before[name] for name in shares)
            for depot in slots:
                share = shares[depot.name]
                allotted[depot][scope] = min(share, before[depot.name]) if must_wait else share
        return allotted
