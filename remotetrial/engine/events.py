"""What a live run tells its listeners: events, and notices that are said only once."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ..model.results import Event
from ..record.rows import gist
from .turns import Turns


class Events:
    def __init__(self, turns: Turns) -> None:
        self.listeners: list[Callable[[Event], None]] = []
        self._turns = turns
        self._said: set[Hashable] = set()

    def emit(self, event: Event) -> None:
        """Delivers it once the journal has all that came before."""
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
