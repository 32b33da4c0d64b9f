"""How the caller's threads and the engine's loop wait for each other, and pass things on."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator

from ..errors import Error
from ..model.results import Event
from ..runner.wire import GRACE

STOP_PATIENCE = GRACE + 5  # for a trial that was asked to stop
KEPT = 20_000  # events
_TICK = 0.5


class WaitTimeout(Error, TimeoutError):
    """A wait passed its `timeout`. The work goes on."""


class Flag:
    """A one-time signal that any thread may set, and that threads and coroutines can wait for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watchers: list[Callable[[], object]] | None = []

    def __bool__(self) -> bool:
        return self._watchers is None

    def set(self) -> None:
        with self._lock:
            watchers, self._watchers = self._watchers, None
        for watcher in watchers or ():
            watcher()

    def then(self, watcher: Callable[[], object]) -> None:
        """Calls back in the thread that sets it, or at once."""
        with self._lock:
            if self._watchers is not None:
                self._watchers.append(watcher)
                return
        watcher()

    @contextlib.contextmanager
    def _watched(self, watcher: Callable[[], object]) -> Iterator[None]:
        try:
            self.then(watcher)
            yield
        finally:
            with self._lock:
                if self._watchers and watcher in self._watchers:
                    self._watchers.remove(watcher)

    def block(self, timeout: float | None = None, tick: Callable[[], None] | None = None) -> bool:
        """Says whether it was set in time. `tick` is called twice a second meanwhile."""
        done = threading.Event()
        with self._watched(done.set):
            # On Windows, Ctrl-C is heard only between two waits.
            for pause in _pauses(timeout, tick or (lambda: None)):
                if done.wait(pause):
                    break
        return bool(self)

    async def wait(
        self, timeout: float | None = None, tick: Callable[[], None] | None = None
    ) -> bool:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(done.set)

        with self._watched(wake):
            for pause in _pauses(timeout, tick):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await done.wait()
                        break
        return bool(self)


def _pauses(timeout: float | None, tick: Callable[[], None] | None) -> Iterator[float | None]:
    if tick is None:
        yield timeout
        return
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (left := deadline - time.monotonic()) > 0:
        yield min(_TICK, left)
        tick()


class CallbackThread:
    """The thread that resolves futures. Their callbacks are the user's code, and may block."""

    def __init__(self) -> None:
        self._actions: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="remotetrial-futures", daemon=True)
        self._ended = Flag()

    @property
    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def post(self, action: Callable[[], object]) -> None:
        self._actions.put(action)

    def _serve(self) -> None:
        try:
            while action := self._actions.get():
                action()
        finally:
            self._ended.set()

    async def aclose(self) -> None:
        """Waits for all that was posted."""
        if self._thread.ident is not None:
            self._actions.put(None)
            await self._ended.wait()
            self._thread.join()


class EventLog:
    """A run's latest events, which any number of readers follow at their own pace."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: collections.deque[Event] = collections.deque(maxlen=KEPT)
        self._count = 0
        self._news: Flag | None = None

    def add(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
            self._count += 1
        self.wake()

    def wake(self) -> None:
        with self._lock:
            news, self._news = self._news, None
        if news is not None:
            news.set()

    def since(self, position: int) -> tuple[list[Event], int, Flag]:
        """The events from `position` on, the next position, and what tells that there are more."""
        with self._lock:
            wanted = self._count - position
            events = list(itertools.islice(reversed(self._events), wanted))
            if missed := wanted - len(events):
                text = f"{missed:,} earlier events are no longer kept."
                events.append(Event(kind="notice", message=text))
            if self._news is None:
                self._news = Flag()
            return events[::-1], self._count, self._news
