"""Keeps a copy of the search in an Optuna storage, in the background.

The search never reads the copy. Writes go to the worker one trial at a time, so a draw waits for
one of them at most, and changes to a trial that is still in line are merged.
"""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING

import attrs

from ..config.settings import SearchSettings
from ..model.results import State
from .parts import Listener, MirroredTrial, Past, Point, has_ended
from .worker import Guest, Worker, settled

if TYPE_CHECKING:
    from .studies.writer import Writer

_PAUSE_AFTER_FAILURE = 60.0
_PATIENCE = 2.0


class Mirror(Listener):
    def __init__(
        self, worker: Worker, settings: SearchSettings, name: str, notify: Callable[[str], None]
    ) -> None:
        def make() -> Writer:
            from .studies.writer import Writer

            return Writer(settings, name)

        self._writer = Guest(worker, make)
        self._notify = notify
        self._running: dict[int, MirroredTrial] = {}
        self._line: OrderedDict[int, MirroredTrial] = OrderedDict()
        self._writing: asyncio.Task[None] | None = None
        self._failed_at: float | None = None

    def restore(self, past: Sequence[Past]) -> None:
        for each in past:
            self._add(MirroredTrial(each.point, reports=list(each.reports)))
            if has_ended(each.state):
                self.note_others(each.point.index, each.others or ())
                self.finish(each.point.index, each.state, each.value)

    def begin(self, point: Point) -> None:
        self._add(MirroredTrial(point))

    def _add(self, row: MirroredTrial) -> None:
        self._running[row.point.index] = row
        self._changed(row)

    def report(self, index: int, step: int, value: float) -> None:
        if row := self._running.get(index):
            row.reports.append((step, value))
            self._changed(row)

    def note_others(self, index: int, others: Sequence[float]) -> None:
        if row := self._running.get(index):
            row.others = others

    def finish(self, index: int, state: State, value: float | None) -> None:
        if row := self._running.pop(index, None):
            row.state, row.value, row.ended = state, value, datetime.now()
            self._changed(row)

    def _changed(self, row: MirroredTrial) -> None:
        self._line[row.point.index] = row
        paused = self._failed_at and monotonic() < self._failed_at + _PAUSE_AFTER_FAILURE
        if not paused:
            self._keep_writing()

    def _keep_writing(self) -> asyncio.Task[None]:
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        return self._writing

    async def _write_all(self) -> None:
        while self._line and await self._write(next(iter(self._line.values()))):
            pass

    async def _write(self, row: MirroredTrial) -> bool:
        sent = attrs.evolve(row, reports=row.reports.copy())
        outcome = self._writer.call(lambda writer: writer.write(sent))
        await settled(outcome)
        broken = outcome.cancelled() or outcome.exception()  # `Explorer.check` raises the error
        if broken or outcome.result() is not None:
            if not broken and self._failed_at is None:
                self._notify(
                    f"`storage` cannot be written: {outcome.result()}. The run goes on, and "
                    "what is missing there is written when it works again, or on `resume`."
                )
            self._failed_at = monotonic()
            return False
        del row.reports[: len(sent.reports)]
        if row.reports or row.state != sent.state:
            self._line.move_to_end(row.point.index)
        else:
            del self._line[row.point.index]
        return True

    async def aclose(self) -> None:
        for index in list(self._running):
            self.finish(index, "cancelled", None)
        writing = self._keep_writing()
        reminder = asyncio.get_running_loop().call_later(_PATIENCE, self._remind)
        try:
            await writing
            await settled(self._writer.call(lambda writer: writer.close()))
        finally:
            reminder.cancel()

    def _remind(self) -> None:
        self._notify(f"Waiting for `storage`, with {len(self._line)} trials left to write.")
