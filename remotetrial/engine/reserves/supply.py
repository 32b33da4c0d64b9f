"""Keeps each machine's reserve as long as it needs to be, and moves trials between reserves."""

from __future__ import annotations

import asyncio
import contextlib
import heapq
import itertools
import time
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from types import NoneType
from typing import Any

from ...errors import ConfigError, Error, MachineError
from ...record.rows import ReserveRow
from ...runner.protocol import Start, Stock, Stocktaking
from ...runner.wire import CHUNK
from ..events import Events
from ..groups import Call, Group
from ..search import RunningSearch
from ..trials.pacing import Pacing
from ..trials.queue import Trials
from ..turns import Turns
from .book import Book, Depot
from .dealing import Line, soonest, surplus
from .obstacles import caveats
from .rules import Rules
from .terms import Treaty

MOST_PER_MACHINE, MOST_IN_ALL = 20_000, 100_000
_MARGIN = 2.0  # a reserve lasts this many times as long as it should need to
_FIRST_ROUND, _LARGEST_ROUND = 32, 1024  # trials that are dealt at once
_SETTLING_ROUNDS, _SETTLING = 12, 3.0


class Supply:
    """Its one task does all the stocking, in rounds."""

    def __init__(
        self,
        book: Book,
        treaty: Treaty,
        turns: Turns,
        events: Events,
        trials: Trials,
        pacing: Pacing,
        groups: Mapping[int, Group],
        searches: Mapping[int, RunningSearch],
    ) -> None:
        self._book = book
        self._treaty = treaty
        self._turns = turns
        self._events = events
        self._trials = trials
        self._pacing = pacing
        self._groups = groups
        self._searches = searches
        self._awake = asyncio.Event()
        self._tasks: dict[object, asyncio.Task[None]] = {}  # the rounds, and each machine's errand
        self._stale = set(book.rows)  # an earlier dispatcher may have had another command
        self._rules = Rules(book)
        self._round_size = _FIRST_ROUND
        treaty.on_change = self.wake

    def wake(self) -> None:
        if (self._book.seconds or self._book.depots) and not self._turns.paused:
            self._awake.set()
            if self not in self._tasks:
                self._tasks[self] = self._turns.spawn(self._work())

    def restock(self, rows: Iterable[ReserveRow]) -> None:
        self._stale.update(row.number for row in rows if row.machine)
        self._send_stale()

    def empty(self) -> None:
        """From now on machines start nothing alone. Call it again for those that answer later."""
        self._book.seconds = None
        self._treaty.review()
        for depot in self._book.depots.values():
            if depot.link:
                self._book.withdraw(depot, depot.rows.values())

    async def settle(self) -> bool:
        """Waits a moment for the machines in reach to confirm their terms and reserves.

        False if they have not, or if trials start so fast that there is always something new.
        """
        deadline, depots = time.monotonic() + _SETTLING, self._book.depots.values()
        for _ in range(_SETTLING_ROUNDS):
            if self._turns.paused or not (self._book.seconds or depots):
                return True
            has_more, left = self._round(), deadline - time.monotonic()
            tasks: set[asyncio.Task[Any]] = {self._tasks[d] for d in depots if d in self._tasks}
            tasks.update(self._treaty.unconfirmed, *(depot.leaving.values() for depot in depots))
            if not (tasks or has_more):
                return True
            if left <= 0 or (tasks and (await asyncio.wait(tasks, timeout=left))[1]):
                break
        return False

    async def _work(self) -> None:
        while not self._turns.paused:
            self._awake.clear()
            began = time.monotonic()
            has_more = self._round()
            await asyncio.sleep(max(0.02, (time.monotonic() - began) * (1 if has_more else 50)))
            if not has_more:
                await self._awake.wait()
                await asyncio.sleep(0.002)  # the start that woke us leaves first

    def _round(self) -> bool:
        """Says whether it left trials undealt for lack of time."""
        if not self._book.seconds:
            self.empty()
            return False
        for group in self._groups.values():
            for text in caveats(group.spec):
                self._events.notice(text)
        self._treaty.review()
        lines, oldest = [], self._oldest()
        for depot, slots in self._treaty.slots.items():
            if depot.counted_on is not depot.link:
                self._errand(depot, self._take_stock(depot))
            else:
                lines.append(self._line(depot, slots, oldest))
        self._send_stale()
        self._withdraw_unwanted(lines)
        has_more = self._deal([each for each in lines if not self._is_occupied(each.name)])
        if not (has_more or any(map(self._is_occupied, self._book.depots))):
            self._even_out(lines)
        for number, search in self._searches.items():
            if number in self._groups:
                search.keep_guessing(self.restock)
                self._errand(search, self._rules.send(search))
        return has_more or any(map(self._may_resend, self._stale))

    def _is_occupied(self, machine: str) -> bool:
        return self._book.depots[machine] in self._tasks

    def _errand(self, owner: object, work: Coroutine[Any, Any, None]) -> None:
        """One at a time for each owner."""
        if owner in self._tasks:
            work.close()
        else:
            task = self._tasks[owner] = self._turns.spawn(work)
            task.add_done_callback(lambda _: self._tasks.pop(owner))

    async def _take_stock(self, depot: Depot) -> None:
        """After a `sync`, which has taken out the rows that began. A new runner has none."""
        if (link := depot.link) is None:
            return
        with contextlib.suppress(MachineError):
            found = await link.call({"op": "stocktake"}, Stocktaking)
            for number in depot.rows.keys() - set(found["trials"]) - depot.leaving.keys():
                self._book.assign(depot.rows[number], None)
            known = self._trials.unfinished
            if over := [r for r in depot.rows.values() if not (r.is_spare or r.number in known)]:
                self._withdraw(depot, over)
            if count := found["failures"]:
                self._events.notice(
                    f"{depot.name} held back its reserve, after {count} trials in a row had "
                    "failed or given no value.",
                    object(),
                )
            depot.counted_on = link
            self.wake()

    # Sizes

    def _oldest(self) -> dict[int, float]:
        """By group, the age of its oldest trial: all that is known of lengths until one ends."""
        oldest: dict[int, float] = {}
        for host in filter(None, (depot.host for depot in self._treaty.slots)):
            for group, ages in self._trials.ages_on(host).items():
                oldest[group] = max(1.0, oldest.get(group, 0), *ages)
        return oldest

    def _line(self, depot: Depot, slots: Mapping[int, float], oldest: Mapping[int, float]) -> Line:
        assert depot.host and self._book.seconds
        costs, horizons, length = {}, {}, 0.0
        ages = self._trials.ages_on(depot.host)
        for number, count in slots.items():
            if count and depot.host.ready.get(number):
                usual = self._pacing.usual(number, depot.name) or oldest.get(number, 1.0)
                costs[number] = usual / count
                left = (self._groups[number].ends_at or float("inf")) - time.time()
                horizons[number] = _MARGIN * min(self._book.seconds, left) + 3 * usual
                length += depot.counts[number] * costs[number]
                length += sum(max(usual - age, usual / 10) for age in ages[number]) / count
        most = min(MOST_PER_MACHINE, MOST_IN_ALL // len(self._book.depots))
        return Line(depot.name, costs, horizons, length, most - len(depot.rows))

    def _withdraw_unwanted(self, lines: list[Line]) -> None:
        """Rows past a search's budget, and those that their machine could not run."""
        book, unwanted = self._book, defaultdict[Depot, list[ReserveRow]](list)
        for number, search in self._searches.items():
            if sum(depot.spares[number] for depot in book.depots.values()) > search.undrawn:
                for row in search.spares.surplus(search.undrawn):
                    unwanted[book.depots[str(row.machine)]].append(row)
        for line in lines:
            depot = book.depots[line.name]
            assert depot.host is not None
            unfit = {
                group
                for group, count in depot.counts.items()
                if count and group not in line.costs and not self._is_getting_ready(depot, group)
            }
            if unfit:
                unwanted[depot] += (row for row in depot.rows.values() if row.group in unfit)
        for depot, rows in unwanted.items():
            self._withdraw(depot, rows)

    def _is_getting_ready(self, depot: Depot, group: int) -> bool:
        host = depot.host
        return bool(
            host and host.is_getting_ready and not host.is_leaving and group in self._groups
        )

    def _withdraw(self, depot: Depot, rows: list[ReserveRow]) -> None:
        for task in self._book.withdraw(depot, rows) if depot.link else ():
            task.add_done_callback(lambda _: self.wake())

    def _even_out(self, lines: list[Line]) -> None:
        if any(len(depot.leaving) > _FIRST_ROUND for depot in self._book.depots.values()):
            return  # an earlier move is under way
        for line in sorted(lines, key=lambda each: -each.length):
            depot = self._book.depots[line.name]
            movable = (
                (row, row.group)
                for row in reversed(depot.rows.values())
                if row.group in line.costs and not self._home(row)
            )
            if rows := list(itertools.islice(surplus(line, movable, lines), _LARGEST_ROUND)):
                self._withdraw(depot, rows)

    def _home(self, row: ReserveRow) -> str | None:
        trial = self._trials.unfinished.get(row.number)
        return trial.home if trial else None

    # Dealing

    def _deal(self, lines: list[Line]) -> bool:
        if not any(line.takes(group) for line in lines for group in line.costs):
            return False
        dealt = defaultdict[str, list[ReserveRow]](list)
        for row in itertools.islice(self._undealt(lines), self._round_size):
            home = self._home(row)
            if line := soonest((each for each in lines if home in (None, each.name)), row.group):
                line.change(row.group, 1)
                dealt[line.name].append(row)
        for name, rows in dealt.items():
            depot = self._book.depots[name]
            self._errand(depot, self._stock(depot, rows))
        has_more = sum(map(len, dealt.values())) >= self._round_size
        self._round_size = min(_LARGEST_ROUND, self._round_size * (4 if has_more else 1))
        return has_more

    def _undealt(self, lines: list[Line]) -> Iterator[ReserveRow]:
        """By number, so that each reserve is in the order in which we would start its trials."""

        def has_room(group: int) -> bool:
            return any(line.takes(group) for line in lines)

        def spares(number: int, search: RunningSearch) -> Iterator[ReserveRow]:
            rows = search.spares.unassigned(search.undrawn)
            while has_room(number) and (row := next(rows, None)):
                yield row

        waiting = (
            ReserveRow(number, trial.group.number, attempt=trial.row.attempts + 1)
            for number, trial in self._trials.unfinished.items()
            if trial.queued and not trial.attempt and number not in self._book.rows
            if has_room(trial.group.number)
        )
        sources = (spares(number, search) for number, search in self._searches.items())
        return heapq.merge(waiting, *sources, key=lambda row: row.number)

    async def _stock(self, depot: Depot, rows: list[ReserveRow]) -> None:
        """A row is assigned in the same instant as it is sent, so no withdrawal overtakes it."""
        host, link = depot.host, depot.link
        if not (host and link and host.uploader):
            return
        try:
            calls = (self._call(row) for row in rows if self._is_free(row))
            await host.uploader.ensure({one for call in calls for one in call.get("objects", ())})
            while rows and depot.link is link and self._book.seconds and not self._turns.paused:
                orders = self._assign(depot, rows)
                if orders:
                    await link.call({"op": "stock", "orders": orders}, NoneType)
                    self.wake()
        except Error as error:  # the trial's own start will tell the user why
            self._turns.log.debug("not_stocked", machine=depot.name, error=str(error))
            await asyncio.sleep(5)
            depot.counted_on = None

    def _assign(self, depot: Depot, rows: list[ReserveRow]) -> list[Start]:
        """Takes a message's worth from the front of `rows`."""
        orders, size = [], 0
        while rows and size < CHUNK:
            if self._is_free(row := rows.pop(0)) and (order := self._order(row)):
                if not row.is_spare:
                    self._book.add(row)
                self._book.assign(row, depot.name)
                orders.append(order)
                size += 300 + 3 * len(order["work"]["params"]) + 2 * len(order["work"]["script"])
        return orders

    def _is_free(self, row: ReserveRow) -> bool:
        if row.is_spare:
            is_wanted = row.group in self._groups and self._searches[row.group].undrawn > 0
            return is_wanted and self._book.rows.get(row.number) is row and not row.machine
        trial = self._trials.unfinished.get(row.number)
        if trial is None or trial.attempt or row.number in self._book.rows:
            return False
        return trial.queued and row.attempt == trial.row.attempts + 1

    def _call(self, row: ReserveRow) -> Call:
        trial = self._trials.unfinished.get(row.number)
        return trial.call if trial else self._groups[row.group].spec.call or {}

    def _order(self, row: ReserveRow) -> Start | None:
        trial, group = self._trials.unfinished.get(row.number), self._groups.get(row.group)
        parameters = trial.row.parameters if trial else row.parameters
        if group is None or parameters is None:
            return None
        try:
            work = group.work(self._call(row), parameters)
        except ConfigError:  # it fails with that error when its turn comes
            return None
        order = group.order(row.key, work, trial.row if trial else None)
        return {**order, "is_guess": row.is_spare and row.point is None}

    def _send_stale(self) -> None:
        """Replaces their orders, which keep their places."""
        batches = defaultdict[Depot, list[Start]](list)
        for number in list(itertools.islice(filter(self._may_resend, self._stale), _LARGEST_ROUND)):
            depot, row = self._book.holder(number), self._book.rows.get(number)
            if depot and row and number not in depot.leaving:
                batches[depot] += filter(None, [self._order(row)])
                row.changed_keys = None
                self._book.save(row)
            self._stale.discard(number)
        for depot, orders in batches.items():
            for at in range(0, len(orders), 8) if depot.link else ():
                assert depot.link is not None
                stock = Stock(op="stock", orders=orders[at : at + 8])
                depot.link.ask(stock, NoneType, lambda _: None)

    def _may_resend(self, number: int) -> bool:
        if (depot := self._book.holder(number)) is None:
            return True
        is_counted = depot.host and depot.link and depot.link is depot.counted_on
        return bool(is_counted and depot.host and depot.host.ready.get(depot.rows[number].group))
