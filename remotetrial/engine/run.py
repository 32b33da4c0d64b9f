"""What all parts of a live run share: its record, its scheduler, its tasks and its listeners."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from ..hosts.objects import Objects
from ..log import get_logger
from ..model.results import Event
from ..record import Journal, Reader, RunFolder
from ..record.rows import gist
from ..scheduler import Event as SchedulerEvent
from ..scheduler import Scheduler
from .secrets import Secrets


class Run:
    """Nobody hears of a change, here or on a machine, before the journal has it."""

    def __init__(self, folder: RunFolder, journal: Journal, reader: Reader) -> None:
        self.folder = folder
        self.journal = journal
        self.reader = reader
        self.id: str = reader.meta("id")
        self.log = get_logger(run=self.id)
        self.objects = Objects(folder.objects)
        self.secrets = Secrets()
        self.scheduler = Scheduler()
        self.listeners: list[Callable[[Event], None]] = []
        self.on_turn: Callable[[], None] = lambda: None
        self.fault: BaseException | None = None  # what made it impossible to go on
        self.halted = asyncio.Event()  # by a fault, or by a request to stop
        self.hurried = asyncio.Event()  # nothing is waited for on the way out
        self.paused = False  # the run is ending, so nothing more may start
        self.first_names: dict[Hashable, str] = {}  # of machines, by what their runners see
        self.changed = asyncio.Event()  # pulses after each turn
        self._loop = asyncio.get_running_loop()
        self._awake = self._shut = False
        self._after_commit: list[Callable[[], object]] = []
        self._said: set[Hashable] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    def tell(self, event: SchedulerEvent) -> None:
        self.scheduler.apply(event)
        self.wake()

    def wake(self) -> None:
        """Asks for a turn: one round of decisions and one commit, for all that came in."""
        if not self._awake:
            self._awake = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._awake = False
        if self.fault or self._shut:
            return
        try:
            self.on_turn()
            self.journal.commit()
            callbacks, self._after_commit = self._after_commit, []
            for callback in callbacks:
                callback()
        except Exception as error:
            self.crash(error)
        self.wake_waiters()

    def wake_waiters(self) -> None:
        self.changed.set()
        self.changed.clear()

    def commit(self) -> bool:
        """Says whether the journal has everything."""
        if self.fault is None:
            try:
                self.journal.commit()
            except Exception as error:
                self.crash(error)
        return self.fault is None

    def after_commit(self, callback: Callable[[], object]) -> None:
        self._after_commit.append(callback)
        self.wake()

    def emit(self, event: Event) -> None:
        if self.listeners:
            self.after_commit(lambda: self.deliver(event))

    def deliver(self, event: Event) -> None:
        for listener in tuple(self.listeners):
            listener(event)

    def notice(self, text: str, topic: Hashable = None) -> None:
        """Tells the user once for each topic, which by default is the text."""
        if (topic := topic or text) not in self._said:
            self._said.add(topic)
            self.log.debug("notice", text=text)
            self.emit(Event(kind="notice", message=text))

    def warn(self, who: str, text: str) -> None:
        """Tells of a reason to doubt results. Those that differ only in details are told once."""
        self.notice(f"{who}: {text}", ("warning", gist(text)))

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

    def shut(self) -> None:
        """The journal is about to close, so there are no more turns."""
        self._shut = True
