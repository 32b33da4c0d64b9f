"""Waiting for something that another thread, or this thread's loop, will bring about."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from ..errors import Error
from ..runner.supervisor import GRACE

STOP_PATIENCE = GRACE + 5  # for a trial that was asked to stop
_TICK = 0.5


class WaitTimeout(Error, TimeoutError):
    """A wait passed its `timeout`. The work goes on."""


class Flag:
    """Set once, from any thread. Both threads and coroutines can wait for it."""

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
            for pause in _pauses(timeout, tick):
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
