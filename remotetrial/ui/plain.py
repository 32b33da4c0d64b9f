"""A run's progress as plain lines, for a pipe or a file."""

from __future__ import annotations

import time

from ..model.results import Event, Result
from ..model.status import Observed
from ..model.wording import count_text
from .console import Console
from .text import parameters_text, value_text

_BURST = 200  # lines of successes; after these, one a second


class Plain:
    """Shows a run as plain lines. `hear` gets every event, some before `show` is called."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._run: Observed | None = None
        self._lines = 0
        self._earlier = 0  # the trials that had ended before this `resume`
        self._said_at = 0.0

    def hear(self, event: Event) -> None:
        if event.result:
            self._ended(event.result)
        elif event.message:
            self._console.complain(event.message)

    async def show(self, run: Observed) -> None:
        """Runs until the run ends, and is then cancelled."""
        self._run = run
        if search := run.search_status():
            self._earlier = search.counts.total() - self._lines

    def _ended(self, result: Result) -> None:
        self._lines += 1
        if self._lines > _BURST and time.monotonic() - self._said_at < 1:
            return
        self._said_at = time.monotonic()
        line = f"trial {result.number} {result.state}"
        if result.machine:
            line += f" on {result.machine}"
        if result.value is not None:
            line += f", value {value_text(result.value)}"
        if result.warnings:
            line += f", with {count_text(len(result.warnings), 'warning')}"
        if result.parameters:
            line += f" ({parameters_text(result.parameters)})"
        if result.reason:
            line += f": {result.reason}"
        if self._run and (search := self._run.search_status()):
            best = f", best {value_text(search.best.value)}" if search.best else ""
            # The search's own count is ahead when several trials end in one turn.
            ended = min(self._earlier + self._lines, search.counts.total())
            line = f"[{ended}/{search.total or '?'}{best}] {line}"
        self._console.say(line)
