"""A live run as the API holds it: an engine on one loop, and a way in from any thread."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias, TypeVar

import attrs

from ..config.settings import TrialSettings
from ..engine import Engine
from ..errors import Error, RunError
from ..model.results import Event
from ..record import RunFolder
from ..transport import Prompt
from ..transport.terminal import terminal_prompt
from . import outcomes
from .display import in_notebook, say
from .threads import CallbackThread, EventLog, Flag

T = TypeVar("T")
Listener: TypeAlias = Callable[[Event], None]
Opener: TypeAlias = Callable[[Prompt | None, Listener], AbstractAsyncContextManager[Engine]]

_LIVE: dict[str, Session] = {}


class Session:
    """Runs an engine from `opener` until `until` returns.

    `opened` is set once there is an `engine`, or an `error` instead. `over` is set last.
    """

    engine: Engine

    def __init__(
        self, folder: RunFolder, opener: Opener, until: Callable[[Engine], Awaitable[object]]
    ) -> None:
        self.folder = folder
        self.opened = Flag()
        self.over = Flag()
        self.error: Exception | None = None
        self.event_log = EventLog()
        self.callbacks = CallbackThread()
        self.on_start: dict[int, Callable[[], None]] = {}  # by trial
        self._opener = opener
        self._until = until
        self._owed: set[Flag] = set()
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: int | None = None
        self._task: asyncio.Task[None] | None = None

    @staticmethod
    def of(folder: RunFolder) -> Session | None:
        """The session of this process that holds that run."""
        return _LIVE.get(str(folder.path.resolve()))

    def start(self, loop: asyncio.AbstractEventLoop) -> asyncio.Task[None]:
        """Call it in the loop's thread."""
        self._loop, self._thread = loop, threading.get_ident()
        self._task = loop.create_task(self._serve())
        return self._task

    async def _serve(self) -> None:
        key = str(self.folder.path.resolve())
        at_terminal = not in_notebook() and sys.stdin is not None and _is_terminal()
        try:
            async with self._opener(terminal_prompt() if at_terminal else None, self._hear) as it:
                self.engine, _LIVE[key] = it, self
                self.opened.set()
                await self._until(it)
        except Exception as error:
            self.error = error
        finally:
            if _LIVE.get(key) is self:
                del _LIVE[key]
            await self._end()

    async def _end(self) -> None:
        try:
            with self._lock:
                self._loop = None
            await asyncio.sleep(0)  # for the calls that are on their way
            self.opened.set()
            while self._owed:
                self._owed.pop().set()
            await self.callbacks.aclose()
        finally:
            self.over.set()
            self.event_log.wake()

    def _hear(self, event: Event) -> None:
        self.event_log.add(event)
        if event.message:
            say(event.message)
        elif event.kind == "started" and event.trial in self.on_start:
            self.on_start.pop(event.trial)()

    def events(self, until_idle: bool) -> Iterator[Event | Flag]:
        """Each event from the run's start, and a flag to wait for whenever there is none yet."""
        position = 0
        while True:
            # The flag is taken before the look at the state, so that no change falls between.
            events, position, news = self.event_log.since(position)
            if not events and (self.over or (until_idle and self.call(self.is_idle))):
                if news:
                    continue
                return
            for event in events:
                result = event.result and outcomes.with_any_value(self.folder, event.result)
                yield attrs.evolve(event, result=result) if result else event
            if not events:
                yield news

    def owe(self) -> Flag:
        """A flag that the session's end sets, if nothing does before. Call it on the loop."""
        flag = Flag()
        self._owed.add(flag)
        flag.then(functools.partial(self._owed.discard, flag))
        flag.then(self.event_log.wake)
        if self._loop is None:
            flag.set()
        return flag

    def when(self, wait: Callable[[Engine], Awaitable[object]]) -> Flag:
        """A flag for the end of `wait`, or of the session. Call it on the loop."""
        flag = self.owe()

        async def watch() -> None:
            with contextlib.suppress(Error):
                await wait(self.engine)
            flag.set()

        if not (flag or self.engine.is_closed):
            self.engine.spawn(watch())
        return flag

    def is_idle(self) -> bool:
        return not self._owed

    @property
    def is_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def call(self, action: Callable[[], T]) -> T:
        """Runs `action` where it may touch the engine. Another thread waits for the next commit."""
        if self.is_own_thread:
            return action()
        future: Future[T] = Future()

        def perform(loop: asyncio.AbstractEventLoop) -> None:
            try:
                result = action()
            except Exception as error:
                future.set_exception(error)
            else:
                loop.call_soon(future.set_result, result)

        with self._lock:
            if loop := self._loop:
                loop.call_soon_threadsafe(perform, loop)
        return future.result() if loop else action()

    def order(self, action: Callable[[Engine], object]) -> None:
        """`call`, for what has no point once the run has closed."""
        self.call(lambda: self.engine.is_closed or action(self.engine))

    def width(self, settings: TrialSettings) -> int:
        """How many trials a framework should keep submitted. Slurm grows only while some wait."""
        return max(1, self.call(lambda: self.engine.capacity(settings)))

    def notice(self, text: str) -> None:
        self.order(lambda engine: engine.notice(text))

    def halt(self, *, detach: bool = False) -> None:
        """Begins to close. With `detach`, trials are left running."""

        def halt() -> None:
            if self._loop is None or self._task is None:
                return
            if self.opened:
                self.engine.halt(detach=detach)
            else:
                self._task.cancel()

        self.call(halt)

    def check_opened(self) -> None:
        if not hasattr(self, "engine"):
            raise self.error or RunError(f"The run in {self.folder.path} was stopped as it began.")


def _is_terminal() -> bool:
    return not sys.stdin.closed and sys.stdin.isatty()
