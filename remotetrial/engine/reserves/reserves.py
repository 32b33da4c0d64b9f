"""The engine's one handle on its reserves."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from ...errors import UnreachableError
from ...model.wording import duration_text, going_on
from ...record import Meta
from ..events import Events
from ..machines.fleet import Fleet
from ..machines.host import Host
from ..search import RunningSearch
from ..trials.attempts import Attempts
from ..trials.pacing import Pacing
from ..trials.queue import Trials
from ..turns import Turns
from .book import Book, Depot
from .homecoming import Homecoming
from .obstacles import why_it_stalls
from .supply import Supply
from .terms import Treaty


class Reserves:
    def __init__(
        self,
        meta: Meta,
        book: Book,
        treaty: Treaty,
        turns: Turns,
        events: Events,
        fleet: Fleet,
        attempts: Attempts,
        trials: Trials,
        pacing: Pacing,
        searches: Mapping[int, RunningSearch],
    ) -> None:
        self.homecoming = Homecoming(book, turns, events, trials, fleet.hosts, searches)
        self._supply = Supply(book, treaty, turns, events, trials, pacing, fleet.groups, searches)
        self._meta = meta
        self._book = book
        self._treaty = treaty
        self._fleet = fleet
        self._attempts = attempts
        self._trials = trials
        self._searches = searches
        self._alone: list[Depot] = []
        self._is_emptying = False
        self._turns = turns
        self._events = events
        self._assuring: asyncio.Task[None] | None = None
        self._is_assured = False
        self.settle = self._supply.settle

    def restore(self) -> None:
        """Call it once the open attempts are restored."""
        book = self._book
        for name, depot in list(book.depots.items()):
            if depot.rows:
                self._fleet.expect(name)
            elif not (depot.host and self._attempts.is_busy(depot.host)):
                del book.depots[name]
        self.set_seconds(self._meta.unattended)

    def set_seconds(self, seconds: float | None) -> None:
        self._meta.unattended = seconds
        if seconds:  # a machine can start by itself only what it has been prepared for
            self._trials.hold_nothing_back()
        if not self._is_emptying:
            self._book.seconds = seconds
            self._supply.wake()

    def empty(self) -> None:
        """For a run that is stopping."""
        self._is_emptying = True
        self._supply.empty()

    def each_turn(self) -> None:
        """Acts on machines that have gone out of reach, or come back."""
        if (alone := [d for d in self._book.depots.values() if d.may_be_alone]) == self._alone:
            return
        self._alone = alone
        self._treaty.shares.withhold()
        self._trials.unpark()
        for search in self._searches.values():
            search.spares.avoid_held()
            search.review()
        if self._is_emptying:
            self._supply.empty()
        self._supply.wake()

    def each_second(self) -> None:
        book = self._book
        if gone := [name for name, each in book.depots.items() if not (each.host or each.rows)]:
            for name in gone:  # their shares of `concurrency` go back
                del book.depots[name]
            book.save_depots()
            self._treaty.shares.withhold()
        self._treaty.keep_in_touch()
        self._supply.wake()
        self.homecoming.tell()
        is_ready = not any(host.is_getting_ready for host in self._fleet.hosts.values())
        is_due = book.rows and is_ready and not (self._assuring or self._meta.is_queue)
        groups = self._fleet.groups.values()
        if book.seconds and is_due and not all(why_it_stalls(each.spec) for each in groups):
            self._assuring = self._turns.spawn(self._assure(book.seconds))
        elif book.seconds and not (self._is_assured or self._meta.is_job) and self._have_begun():
            self._is_assured = True
            self._events.notice("You may leave now: every trial has started.")

    def _have_begun(self) -> bool:
        """Whether a sweep has only running trials left, so that no machine needs a reserve."""
        searches, trials = self._searches.values(), self._trials.unfinished.values()
        if self._turns.paused or any(each.has_points_left for each in searches):
            return False
        return bool(searches and trials) and all(
            each.attempt and each.attempt.has_begun and not each.queued for each in trials
        )

    async def _assure(self, seconds: float) -> None:
        await self.settle()
        if self.ends() and not self._turns.paused:
            self._is_assured = True
            self._events.notice(
                f"You may leave now: the machines would go on for {duration_text(seconds)}."
            )

    async def tell_release(self, host: Host) -> None:
        """Raises if that machine may go on as before, for want of hearing of it."""
        is_cut_off = not host.is_up and self._attempts.is_busy(host)
        if is_cut_off or not await self._treaty.confirms(host.name):
            ends = {name: end for name, end in self.ends().items() if name == host.name}
            raise UnreachableError(
                f"{host.name} does not answer, so its trials go on.{going_on(ends)} The release "
                "is stored, and takes effect when the machine is back."
            )
        await self.settle()

    def forget_departed(self) -> None:
        """Nobody will visit an unlisted machine again for the spares of a search that is over."""
        for depot in self._book.depots.values():
            if depot.host and depot.host.is_leaving and not depot.link:
                for row in list(depot.rows.values()):
                    if row.is_spare and not self._searches[row.group].has_points_left:
                        self._book.remove(row)

    def machine_lost(self, host: Host) -> None:
        """Its reserve may go to others now, though last of all."""
        depot = self._book.depots.get(host.name)
        if depot and not (depot.is_lost or host.link):
            depot.is_lost = True
            if depot.rows:
                self._attempts.note_stray(host.name)
            self._trials.put_last(reversed(depot.rows))

    def ends(self) -> dict[str, float]:
        """By machine, until when it may start trials alone."""
        return {name: depot.until for name, depot in self._book.depots.items() if depot.rows}
