"""When the view is drawn, and what is printed above it."""

from __future__ import annotations

import asyncio
import importlib
import os
import signal
import sys

from ...engine.core import Engine
from ...model.results import Event
from ..voice import Voice
from .observer import Observer
from .screen import Screen

_FRAME = 0.25


def suits_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM", "") not in ("dumb", "unknown")


class Live:
    """Used like `Plain`. Results and reasons for waiting go into the view, not above it."""

    def __init__(self, voice: Voice) -> None:
        self._voice = voice
        self._observer = Observer()
        self._screen = Screen()
        self._has_news = asyncio.Event()
        voice.make_room = self._screen.erase

    def hear(self, event: Event) -> None:
        self._observer.hear(event)
        if event.kind in ("started", "waiting"):
            self._has_news.set()
        elif event.message:
            self._voice.complain(event.message)

    async def show(self, engine: Engine) -> None:
        """Runs until the run ends, and is then cancelled."""
        # rich is slow to import, so it loads once the first trials are on their way or blocked.
        if not engine.trials.attempts.open:
            await self._has_news.wait()
        await asyncio.sleep(_FRAME)
        await asyncio.to_thread(importlib.import_module, f"{__package__}.drawing")
        from .drawing import Painter

        painter, screen = Painter(sys.stdout), self._screen
        # After Ctrl-Z the last lines are the shell's. A handler on the loop would come too late.
        before = signal.signal(signal.SIGCONT, lambda *_: screen.forget())
        try:
            while True:
                if not self._voice.is_asking and screen.is_ready():
                    screen.draw(painter.paint(self._observer.scene(engine), *screen.size()))
                await asyncio.sleep(_FRAME)
        except Exception as error:  # days of trials are worth more than their picture
            engine.run.log.debug("view", exc_info=error)
            engine.run.notice(f"The live view failed ({error!r}). See `remotetrial status`.")
        finally:
            signal.signal(signal.SIGCONT, before)
            screen.erase()
