"""Which trial is in which machine's reserve. The journal has it before the machine does."""

from __future__ import annotations

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Mapping
from types import NoneType

import attrs

from ...errors import MachineError
from ...record import Record
from ...record.rows import ReserveRow
from ...remote.link import Link
from ...runner.protocol import Terms
from ..machines.host import Host
from ..turns import Turns


@attrs.define(eq=False)
class Depot:
    """One machine's reserve. The machine has, or has run, at most these `rows`."""

    name: str
    _hosts: Mapping[str, Host]
    rows: dict[int, ReserveRow] = attrs.field(factory=dict)  # in the order in which it runs them
    counts: Counter[int] = attrs.field(factory=Counter)  # by group
    spares: Counter[int] = attrs.field(factory=Counter)  # by group
    leaving: dict[int, asyncio.Task[bool]] = attrs.field(factory=dict)  # being withdrawn
    shares: dict[int | None, int] = attrs.field(factory=dict)  # the highest that it was told
    until: float = 0.0  # after this time it starts nothing, unless it hears from us again
    terms: Terms | None = None  # the latest that were sent on this link
    counted_on: Link | None = None  # the link on which its stock was last taken
    is_slow: bool = False  # it has not confirmed a request in good time
    is_lost: bool = False  # it has been out of reach for `lost_after`

    @property
    def host(self) -> Host | None:
        return self._hosts.get(self.name)

    @property
    def link(self) -> Link | None:
        """Only once both sides agree on what runs there. From then on it starts nothing itself."""
        host = self.host
        return host.link if host and host.is_up and host.link and not host.link.broken else None

    @property
    def is_unread(self) -> bool:
        """It keeps an earlier link's terms, since new ones need a reading of its GPUs."""
        return bool(self.terms is None and self.host and self.host.awaits_reading)

    @property
    def may_be_alone(self) -> bool:
        """It may be starting trials, so nobody else may have them."""
        return not self.is_lost and (self.is_slow or self.link is None or self.is_unread)


class Book:
    """A row stands for a waiting trial, or is a *spare*: a search's next number, with a point.

    Only a spare can be in no reserve.
    """

    def __init__(self, record: Record, turns: Turns, hosts: Mapping[str, Host]) -> None:
        self.seconds = self.seconds_at_first = record.meta.unattended
        self.rows: dict[int, ReserveRow] = {}
        self.depots: dict[str, Depot] = {}
        self.spares: defaultdict[int, OrderedDict[int, ReserveRow]] = defaultdict(OrderedDict)
        self._journal = record.journal
        self._turns = turns
        self._hosts = hosts
        for row in record.reader.reserves():
            self._enter(row)
        for name, stored in record.meta.reserves.items():
            depot = self.depot(name)
            depot.shares, depot.until = dict(stored["shares"]), stored["until"]

    def depot(self, name: str) -> Depot:
        return self.depots.get(name) or self.depots.setdefault(name, Depot(name, self._hosts))

    def holder(self, trial: int) -> Depot | None:
        row = self.rows.get(trial)
        return self.depots[row.machine] if row and row.machine else None

    def relinked(self, name: str) -> list[ReserveRow]:
        """A machine has a new link. Gives the rows to ask it about."""
        if (depot := self.depots.get(name)) is None:
            return []
        depot.is_lost, depot.terms = False, None
        return list(depot.rows.values())

    def save_depots(self) -> None:
        self._journal.meta.reserves = {
            name: {"shares": list(depot.shares.items()), "until": depot.until}
            for name, depot in self.depots.items()
        }
        self._turns.wake()

    def add(self, row: ReserveRow) -> None:
        self._enter(row)
        self.save(row)

    def save(self, row: ReserveRow) -> None:
        self._journal.save_reserved(row)

    def _enter(self, row: ReserveRow) -> None:
        self.rows[row.number] = row
        if row.is_spare:
            self.spares[row.group][row.number] = row
        self._count(row, 1)

    def _count(self, row: ReserveRow, change: int) -> None:
        if row.machine:
            depot = self.depot(row.machine)
            depot.counts[row.group] += change
            depot.spares[row.group] += change * row.is_spare
            if change > 0:
                depot.rows[row.number] = row
            else:
                del depot.rows[row.number]

    def assign(self, row: ReserveRow, machine: str | None) -> None:
        if machine is None and not row.is_spare:
            self.remove(row)
            return
        self._count(row, -1)
        row.machine = machine
        self._count(row, 1)
        self.save(row)

    def remove(self, row: ReserveRow) -> None:
        if self.rows.pop(row.number, None):
            self._count(row, -1)
            if row.is_spare:
                del self.spares[row.group][row.number]
            self._journal.drop_reserved(row)

    def use(self, row: ReserveRow) -> None:
        """A spare has become a trial."""
        if row.machine is None:
            self.remove(row)
            return
        del self.spares[row.group][row.number]
        self.depots[row.machine].spares[row.group] -= 1
        row.is_spare, row.point, row.parameters = False, None, None
        self.save(row)

    def withdraw(self, depot: Depot, rows: Iterable[ReserveRow]) -> set[asyncio.Task[bool]]:
        """Takes rows out of the reserve of a machine that is in reach. Each task says if it did."""
        rows = list(rows)
        if new := [row for row in rows if row.number not in depot.leaving]:
            assert depot.link is not None
            trials = [row.number for row in new]
            answer = depot.link.call({"op": "withdraw", "trials": trials}, NoneType)
            task = self._turns.spawn(self._await_withdrawal(depot, new, answer))
            depot.leaving.update(dict.fromkeys(trials, task))
        return {depot.leaving[row.number] for row in rows}

    async def _await_withdrawal(
        self, depot: Depot, rows: list[ReserveRow], answer: asyncio.Future[None]
    ) -> bool:
        try:
            await answer
        except MachineError:
            return False
        finally:
            depot.is_slow = False
            for row in rows:
                del depot.leaving[row.number]
        for row in rows:
            if depot.rows.get(row.number) is row:
                self.assign(row, None)
        self._turns.wake()
        return True
