"""A run's latest events, which any number of readers follow at their own pace."""

from __future__ import annotations

import collections
import itertools
import threading

from ..model.results import Event
from .waiting import Flag

KEPT = 20_000


class Feed:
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
