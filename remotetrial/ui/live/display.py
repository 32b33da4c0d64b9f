"""When the view is drawn, and what is printed above it."""

from __future__ import annotations

import asyncio
import importlib
import os
import sys

from ... import system
from ...log import get_logger
from ...model.results import Event
from ...model.status import Observed
from ..console import Console
from .observer import Observer
from .screen import Screen

_FRAME = 0.25


def suits_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM", "") not in ("dumb", "unknown")


class Live:
    """Shows a run as a view that redraws itself.

    Used like `Plain`. Results and reasons for waiting go into the view, not above it.
    """

    def __init__(self, console: Console) -> None:
        self._console = console
        self._observer = Observer()
        self._screen = Screen()
        self._has_news = asyncio.Event()
        console.make_room = self._screen.erase

    def hear(self, event: Event) -> None:
        self._observer.hear(event)
        if event.kind in ("started", "waiting"):
            self._has_news.set()
        elif event.message:
            self._console.complain(event.message)

    async def show(self, run: Observed) -> None:
        """Runs until the run ends, and is then cancelled."""
        # rich is slow to import, so it loads once the first trials are on their way or blocked.
        if not run.status().has_attempts:
            await self._has_news.wait()
        await asyncio.sleep(_FRAME)
        await asyncio.to_thread(importlib.import_module, f"{__package__}.drawing")
        from .drawing import Painter

        painter, screen = Painter(sys.stdout), self._screen
        # After a stop the last lines are the shell's, so the view is erased before it. SIGSTOP
        # gives no such chance, and then the old view must be left where it is.
        try:
            with system.on_suspend(screen.erase), system.on_continue(screen.forget):
                while True:
                    if not self._console.is_asking and screen.is_ready():
                        scene = self._observer.scene(run.id, run.status())
                        screen.draw(painter.paint(scene, *screen.size()))
                    await asyncio.sleep(_FRAME)
        except Exception as error:  # days of trials are worth more than their picture
            get_logger(run=run.id).debug("view", exc_info=error)
            self._console.complain(f"The live view failed ({error!r}). See `remotetrial status`.")
        finally:
            screen.erase()
