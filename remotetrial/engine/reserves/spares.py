"""A search's spares: the numbers of its next trials, each with a point that a machine may run.

A blind search's spare keeps its point wherever it starts. A learning search's point is only a
guess: while we are connected, that number gets a point that is drawn from the latest results.
"""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator

from ...record.rows import ReserveRow
from ...search import Explorer, Guesses, Point
from ..trials.queue import Trials
from .book import Book

_MOST_RENEWED = 1000  # guesses; those beyond keep the point that they were given first
_BURST, _DUTY = 3.0, 0.1  # guessing may take this many seconds at once, and this share of the time
_BATCH = 0.1  # seconds of guessing, after which the machines get the results


class Spares:
    def __init__(self, group: int, book: Book, trials: Trials, explorer: Explorer) -> None:
        self.rows = book.spares[group]  # by rising number
        self._group = group
        self._book = book
        self._trials = trials
        self._explorer = explorer
        self._guesses: Guesses | None = None
        self._renewed_at: tuple[int, int] | None = None  # the explorer's `knowledge`

    def points(self) -> list[Point]:
        return [
            Point(row.point, row.parameters)
            for row in self.rows.values()
            if row.point is not None and row.parameters is not None
        ]

    def held(self) -> int:
        """How many are with machines that may be running them."""
        depots = self._book.depots.values() if self.rows else ()
        return sum(depot.spares[self._group] for depot in depots if depot.may_be_alone)

    def _is_held(self, row: ReserveRow) -> bool:
        depot = self._book.holder(row.number)
        return depot is not None and depot.may_be_alone

    def avoid_held(self) -> None:
        """Keeps our own draws off the guesses that a machine may be running."""
        held = (row for row in self.rows.values() if row.point is None and self._is_held(row))
        self._explorer.avoid(row.parameters or {} for row in held)

    def awaited(self) -> bool:
        """Whether some machine has yet to say that it did not run one."""
        depots = self._book.depots.values() if self.rows else ()
        return any(depot.spares[self._group] and not depot.is_lost for depot in depots)

    def next(self, left: int) -> ReserveRow | None:
        """The spare to start now, where the budget has `left` more. None calls for a new number."""
        if not self.rows:
            return None
        for row in self.rows.values():
            depot = self._book.holder(row.number)
            if depot is None or not (depot.may_be_alone or depot.is_lost):
                return row
        # A lost machine works from the front of its reserve, and may yet come back with results.
        for row in reversed(self.rows.values()) if len(self.rows) >= left else ():
            if (depot := self._book.holder(row.number)) and depot.is_lost:
                return row
        return None

    def unassigned(self, left: int) -> Iterator[ReserveRow]:
        """Those within the budget that no machine has. It makes new ones as they are asked for."""
        room = left - sum(depot.spares[self._group] for depot in self._book.depots.values())
        free = [row for row in self.rows.values() if row.machine is None]
        return itertools.islice(itertools.chain(free, iter(self._make, None)), max(0, room))

    def surplus(self, left: int) -> list[ReserveRow]:
        assigned = [row for row in self.rows.values() if row.machine]
        return assigned[max(0, left) :]

    def _make(self) -> ReserveRow | None:
        if point := self._explorer.draw_ahead():
            index, parameters = point.index, point.parameters
        elif guesses := self._guesses or self._explorer.guesses():
            self._guesses, self._renewed_at = guesses, None
            if (guess := guesses.at_random()) is None:
                return None
            index, parameters = None, guess
        else:
            return None
        number = self._trials.take_number()
        row = ReserveRow(number, self._group, is_spare=True, point=index, parameters=parameters)
        self._book.add(row)
        return row

    async def keep_guessing(self, restock: Callable[[list[ReserveRow]], None]) -> None:
        """Draws the guesses again as results come in, the first to run first."""
        credit, since = _BURST, time.monotonic()
        while True:
            knowledge = self._explorer.knowledge
            if knowledge == self._renewed_at or not self.rows or not any(knowledge):
                await asyncio.sleep(_BATCH)
                continue
            guesses = self._guesses = self._explorer.guesses()
            assert guesses is not None
            self._renewed_at = knowledge
            await guesses.ready()
            rows = list(itertools.islice(self.rows.values(), _MOST_RENEWED))[::-1]
            while rows and self._explorer.knowledge[0] <= 1.1 * knowledge[0]:
                began = time.monotonic()
                restock(await self._renew(guesses, rows, began + _BATCH))
                now = time.monotonic()
                credit = min(_BURST, credit + (now - since) * _DUTY) - (now - began)
                since = now
                await asyncio.sleep(max(0.0, -credit / _DUTY))

    async def _renew(
        self, guesses: Guesses, rows: list[ReserveRow], until: float
    ) -> list[ReserveRow]:
        def is_open(row: ReserveRow) -> bool:
            return row.number in self.rows and not self._is_held(row)

        renewed = []
        while rows and time.monotonic() < until:
            row = rows.pop()
            guess = await guesses.draw() if is_open(row) else None
            if guess is not None and is_open(row):  # it may have started meanwhile
                row.parameters = guess
                self._book.save(row)
                renewed.append(row)
        return renewed

    def tidy(self, highest_trial: int) -> None:
        """Forgets those that would be drawn again anyway, so that they leave no gap in numbers."""
        for row in list(reversed(self.rows.values())):
            if row.machine or (row.point is not None and row.number < highest_trial):
                break
            self._book.remove(row)
        self._trials.reuse_numbers()
