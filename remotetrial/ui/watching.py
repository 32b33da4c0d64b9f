"""Shows a run that another process holds, from its journal. It changes nothing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator

from ..model.results import Event
from ..model.status import SearchStatus, Status
from ..record import Reader, RunFolder
from ..record.view import stored_status
from .console import Console
from .jobs import JobOutput
from .live import Live, suits_terminal
from .plain import Plain

_REST = 10  # times as long as a look took, so that a large run is read less often


class Watched:
    """Stands in for the engine, for a display."""

    def __init__(self, reader: Reader) -> None:
        self.id = reader.meta.id
        self._status = stored_status(reader)
        self._ended = reader.ended()
        self._counts = reader.counts()
        self._heard = time.time()
        self._obstacle = ""
        self._running: set[int] = set()

    def status(self) -> Status:
        return self._status

    def search_status(self) -> SearchStatus | None:
        return self._status.search

    def look(self, reader: Reader) -> Iterator[Event]:
        """What has happened since the last look."""
        status = self._status = stored_status(reader)
        for at, message in reader.meta.view["news"]:
            if at > self._heard:
                self._heard = at
                yield Event(kind="notice", message=message)
        if status.waiting != self._obstacle and status.waiting and not status.running:
            yield Event(kind="waiting", message=f"Trials wait: {status.waiting}")
        for each in status.running:
            if each.number not in self._running:
                yield Event(kind="started", trial=each.number, machine=each.machine)
        self._obstacle, self._running = status.waiting, {each.number for each in status.running}
        if (counts := reader.counts()) != self._counts:
            self._counts, before, self._ended = counts, self._ended, reader.ended()
            for number in sorted(self._ended - before):
                yield Event(kind="ended", trial=number, result=reader.result(number))


async def watch_to_end(folder: RunFolder) -> None:
    def leave() -> None:
        raise BrokenPipeError

    console = Console()
    with Reader(folder) as reader:
        run, is_job = Watched(reader), reader.meta.is_job
    display: JobOutput | Live | Plain = Live(console) if suits_terminal() else Plain(console)
    display = JobOutput(console, folder, leave) if is_job else display
    showing = asyncio.create_task(display.show(run))
    try:
        while True:
            await asyncio.sleep(0)
            began, is_live = time.monotonic(), folder.is_live()
            # A reader that stayed open would keep an ending run from folding its journal.
            with Reader(folder) as reader:
                for event in run.look(reader):
                    display.hear(event)
            if showing.done():
                showing.result()
            if not is_live:
                break
            await asyncio.sleep(max(0.25, _REST * (time.monotonic() - began)))
    finally:
        showing.cancel()
        await asyncio.wait([showing])
    if isinstance(display, JobOutput):
        display.copy()
