"""The thread that resolves futures. Their callbacks are the user's code, and may block."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

from .waiting import Flag


class Courier:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="remotetrial-futures", daemon=True)
        self._ended = Flag()

    @property
    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def _serve(self) -> None:
        try:
            while job := self._jobs.get():
                job()
        finally:
            self._ended.set()

    async def aclose(self) -> None:
        """Waits for all that was posted."""
        if self._thread.ident is not None:
            self._jobs.put(None)
            await self._ended.wait()
            self._thread.join()
