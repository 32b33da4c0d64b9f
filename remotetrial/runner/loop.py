"""A small event loop. asyncio would double the runner's start-up time and memory."""

from __future__ import annotations

import heapq
import itertools
import select
import time
from collections.abc import Callable


class Timer:
    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


class Loop:
    """Calls back when a descriptor is ready or a time has come."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: dict[int, Callable[[], object]] = {}
        self._writers: dict[int, Callable[[], object]] = {}
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def on_readable(self, fd: int, callback: Callable[[], object] | None) -> None:
        """Sets the callback, or removes it, which must be done before `fd` is closed."""
        self._watch(self._readers, fd, callback)

    def on_writable(self, fd: int, callback: Callable[[], object] | None) -> None:
        self._watch(self._writers, fd, callback)

    def _watch(
        self, table: dict[int, Callable[[], object]], fd: int, callback: Callable[[], object] | None
    ) -> None:
        if callback is not None:
            table[fd] = callback
        elif table.pop(fd, None) is None:
            return
        mask = select.POLLIN * (fd in self._readers) | select.POLLOUT * (fd in self._writers)
        if mask:
            self._poll.register(fd, mask)
        else:
            self._poll.unregister(fd)

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        timer = Timer(callback)
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), timer))
        return timer

    def run_once(self) -> None:
        """Sleeps until something is due, and runs it."""
        timers = self._timers
        while timers and timers[0][2].callback is None:
            heapq.heappop(timers)
        wait = max(0.0, timers[0][0] - time.monotonic()) if timers else 3600.0
        for fd, mask in self._poll.poll(min(wait, 3600.0) * 1000):
            if mask & ~select.POLLOUT and fd in self._readers:
                self._readers[fd]()
            if mask & ~select.POLLIN and fd in self._writers:
                self._writers[fd]()
        now = time.monotonic()
        while timers and timers[0][0] <= now:
            callback = heapq.heappop(timers)[2].callback
            if callback is not None:
                callback()
