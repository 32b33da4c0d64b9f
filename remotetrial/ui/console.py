"""Takes turns on the terminal, so that no line is printed into an open question."""

from __future__ import annotations

import asyncio
import collections
import sys
from collections.abc import Callable

from ..transport import Prompt, terminal_prompt
from .text import complain, say

_MOST_HELD = 1000


class Console:
    """Prints lines and asks questions, without mixing the two.

    `prompt` is None without a terminal. `make_room` is called before anything is written.
    """

    def __init__(self) -> None:
        self._terminal = terminal_prompt()
        self.prompt: Prompt | None = self._ask if self._terminal else None
        self.make_room: Callable[[], None] = lambda: None
        self.is_asking = False
        self._turn = asyncio.Lock()
        self._held: collections.deque[tuple[Callable[[str], None], str]]
        self._held = collections.deque(maxlen=_MOST_HELD)

    def say(self, text: str) -> None:
        self._write(say, text, sys.stdout.isatty())

    def complain(self, text: str) -> None:
        self._write(complain, text, sys.stderr.isatty())

    def _write(self, write: Callable[[str], None], text: str, on_terminal: bool) -> None:
        if self.is_asking and on_terminal:
            self._held.append((write, text))
        else:
            self.make_room()
            write(text)

    async def _ask(self, question: str, echo: bool) -> str:
        assert self._terminal is not None
        async with self._turn:
            await asyncio.sleep(0)  # a server's instructions are on their way, and belong above
            self.make_room()
            self.is_asking = True
            try:
                return await self._terminal(question, echo)
            finally:
                self.is_asking = False
                while self._held:
                    write, text = self._held.popleft()
                    write(text)
