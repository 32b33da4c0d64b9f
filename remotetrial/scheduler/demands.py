"""The waiting demands and their order: urgent first, then by age, with searches taking turns."""

from __future__ import annotations

import itertools
from collections import Counter, OrderedDict
from collections.abc import Container, Hashable

import attrs

from .messages import Request, Wanted


@attrs.define(eq=False)
class Demand:
    """A wish to start some trials of one shape: a waiting trial, or a search."""

    number: int
    group: int
    request: Request
    urgent: bool
    prefer: str | None
    avoid: frozenset[str]
    only: str | None
    count: int
    search: bool  # it has asked for several trials at once
    turn: int  # when it came or, for a search, last started a trial
    position: int  # its `turn`, unless it is a search that was moved up
    line: Hashable = None

    def rank(self) -> tuple[bool, int, int]:
        return not self.urgent, self.position, self.turn


class Demands:
    """The waiting demands.

    Demands that fit or wait alike share a line, and a decision looks only at its first.
    """

    def __init__(self, limited_groups: Container[int | None]) -> None:
        self._limited_groups = limited_groups
        self._all: dict[int, Demand] = {}
        self._lines: dict[Hashable, OrderedDict[int, Demand]] = {}
        self._searches: set[Demand] = set()
        self._per_group: Counter[int] = Counter()
        self._tickets = itertools.count()

    def lines(self) -> int:
        return len(self._lines)

    def get(self, number: int) -> Demand | None:
        return self._all.get(number)

    def counts(self) -> Counter[int]:
        """How many trials each group wants to start."""
        counts: Counter[int] = Counter()
        for demand in self._all.values():
            counts[demand.group] += demand.count
        return counts

    def heads(self) -> list[Demand]:
        """The first demand of each line, the earliest first."""
        firsts = (next(iter(line.values())) for line in self._lines.values())
        return sorted(firsts, key=Demand.rank)

    def want(self, wanted: Wanted) -> None:
        """A demand keeps its age while only its count or its preference changes."""
        demand = self._all.get(wanted.demand)
        terms = wanted.group, wanted.request, wanted.urgent, wanted.avoid
        same = demand and terms == (demand.group, demand.request, demand.urgent, demand.avoid)
        if demand and same and demand.only == wanted.only and wanted.count > 0:
            demand.count, demand.prefer = wanted.count, wanted.prefer
            if wanted.count > 1 and not demand.search:
                self.remove(demand)
                demand.search = True
                self._add(demand)
            return
        if demand:
            self.remove(demand)
        if wanted.count > 0:
            ticket = next(self._tickets)
            self._add(
                Demand(
                    wanted.demand,
                    wanted.group,
                    wanted.request,
                    wanted.urgent,
                    wanted.prefer,
                    wanted.avoid,
                    wanted.only,
                    wanted.count,
                    search=wanted.count > 1,
                    turn=ticket,
                    position=ticket,
                )
            )

    def served(self, demand: Demand) -> None:
        """A search goes to the back, and comes forward again as soon as a single trial starts.

        So it alternates with a long queue of them, yet passes none that is older and blocked.
        """
        demand.count -= 1
        if demand.search:
            demand.turn = demand.position = next(self._tickets)
        elif not demand.urgent:
            for search in self._searches:
                search.position = min(search.position, demand.position)
        if not demand.count:
            self.remove(demand)

    def remove(self, demand: Demand) -> None:
        del self._all[demand.number]
        del self._lines[demand.line][demand.number]
        if not self._lines[demand.line]:
            del self._lines[demand.line]
        self._searches.discard(demand)
        self._per_group[demand.group] -= 1
        if not self._per_group[demand.group]:
            del self._per_group[demand.group]

    def drop_line(self, first: Demand) -> list[int]:
        line = list(self._lines[first.line].values())
        for demand in line:
            self.remove(demand)
        return [demand.number for demand in line]

    def regroup(self, group: int) -> None:
        """Sorts the demands into lines again, after a group gained or lost its limit."""
        if group in self._per_group:
            for demand in sorted(self._all.values(), key=Demand.rank):
                self.remove(demand)
                self._add(demand)

    def _add(self, demand: Demand) -> None:
        group = demand.group if demand.group in self._limited_groups else None
        alike = demand.request, demand.urgent, demand.avoid, demand.only, group
        demand.line = demand.number if demand.search else alike
        self._all[demand.number] = demand
        self._lines.setdefault(demand.line, OrderedDict())[demand.number] = demand
        self._per_group[demand.group] += 1
        if demand.search:
            self._searches.add(demand)
