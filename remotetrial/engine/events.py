"""What a live run tells its listeners: events, and notices that are said only once."""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Hashable

from ..model.results import Event
from ..record.rows import gist
from .turns import Turns

_KEPT, _LONGEST = 20, 2000


class Events:
    def __init__(self, turns: Turns) -> None:
        self.listeners: list[Callable[[Event], None]] = []
        self._turns = turns
        self._said: set[Hashable] = set()
        self.recent = collections.deque[tuple[float, str]](maxlen=_KEPT)  # messages, for `watch`

    def emit(self, event: Event) -> None:
        """Delivers it once the journal has all that came before."""
        if event.message and event.kind != "waiting":
            self.recent.append((time.time(), event.message[:_LONGEST]))
        if self.listeners:
            self._turns.after_commit(lambda: self.deliver(event))

    def deliver(self, event: Event) -> None:
        for listener in tuple(self.listeners):
            listener(event)

    def notice(self, text: str, topic: Hashable = None) -> None:
        """Tells the user once for each topic, which by default is the text."""
        if (topic := topic or text) not in self._said:
            self._said.add(topic)
            self._turns.log.debug("notice", text=text)
            self.emit(Event(kind="notice", message=text))

    def warn(self, who: str, text: str) -> None:
        """Tells of a reason to doubt results. Those that differ only in details are told once."""
        self.notice(f"{who}: {text}", ("warning", gist(text)))
