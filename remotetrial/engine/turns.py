"""Runs the engine in turns: what arrives together shares one round of decisions and one commit."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

from ..errors import Error, RunError
from ..log import get_logger
from ..record import Journal
from ..scheduler import Event, Scheduler


class Turns:
    """Runs the turns, and owns the run's tasks. `decide` carries out the scheduler's orders.

    Nobody hears of a change, here or on a machine, before the journal has it.
    """

    def __init__(self, journal: Journal, decide: Callable[[], None]) -> None:
        self.run = journal.meta.id
        self.log = get_logger(run=self.run)
        self.scheduler = Scheduler()
        self.fault: BaseException | None = None  # what made it impossible to go on
        self.halted = asyncio.Event()  # by a fault, or by a request to stop
        self.hurried = asyncio.Event()  # nothing is waited for on the way out
        self.paused = False  # the run is ending, so nothing more may start
        self.closed = False  # the journal has closed, so there are no more turns
        self._changed = asyncio.Event()  # pulses after each turn
        self._journal = journal
        self._decide = decide
        self._loop = asyncio.get_running_loop()
        self._awake = False
        self._after_commit: list[Callable[[], object]] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    def tell(self, event: Event) -> None:
        self.scheduler.apply(event)
        self.wake()

    def wake(self) -> None:
        """Asks for a turn: one round of decisions and one commit, for all that came in."""
        if not self._awake:
            self._awake = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._awake = False
        if self.fault or self.closed:
            return
        try:
            self._decide()
            self._journal.commit()
            callbacks, self._after_commit = self._after_commit, []
            for callback in callbacks:
                callback()
        except Exception as error:
            self.crash(error)
        self.wake_waiters()

    def wake_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object], patience: float | None = None) -> None:
        """Waits for something that a turn makes true, or for `patience` seconds.

        Raises if the run ends first.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not condition():
                    if self.closed or self.fault:
                        raise self.end_error()
                    await self._changed.wait()

    def end_error(self) -> Error:
        """What to raise at those who still wait when the run is over."""
        if isinstance(self.fault, Error):
            return self.fault
        cause = f"met a fault ({self.fault!r})" if self.fault else "was stopped"
        error = RunError(f"Run {self.run} {cause}. Carry on with `remotetrial resume`.")
        error.__cause__ = self.fault
        return error

    def commit(self) -> bool:
        """Says whether the journal has everything."""
        if self.fault is None:
            try:
                self._journal.commit()
            except Exception as error:
                self.crash(error)
        return self.fault is None

    def after_commit(self, callback: Callable[[], object]) -> None:
        self._after_commit.append(callback)
        self.wake()

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.crash(error)

    def crash(self, error: BaseException) -> None:
        """From now on nothing is written or sent, so `resume` finds a state that was true."""
        self.log.debug("fault", exc_info=error)
        self.fault = self.fault or error
        self.halted.set()
        self.wake_waiters()

    async def cancel_tasks(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def close(self) -> None:
        self.closed = True
        self.wake_waiters()
