"""How a job is shown. Standard output is the command's alone, so our words go to standard error."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Iterator

from ..model.results import Event
from ..model.wording import duration_text
from ..record import Reader, RunFolder
from ..record.rows import TrialRow
from ..runner.wire import HEAD, TAIL
from .console import Console
from .following import Follower
from .text import place_text, value_text

NEVER_RAN = 125
_TIMED_OUT = 124
_NAMED = 3


class JobOutput:
    """Used like `Plain`. `on_broken_pipe` is called when nobody reads the output any more."""

    def __init__(
        self, console: Console, folder: RunFolder, on_broken_pipe: Callable[[], None]
    ) -> None:
        self._console = console
        self._folder = folder
        self._on_broken_pipe: Callable[[], None] | None = on_broken_pipe
        self._follower = Follower(folder, 0)
        self._attempt = 0  # the latest that was announced

    def hear(self, event: Event) -> None:
        if event.kind in ("started", "ended"):
            self._announce()
        self.copy()
        if event.message and not event.message.startswith("Trial 0: "):  # a warning ends it
            text = event.message.replace("Trials wait: ", "It waits: ", 1)
            self._console.complain(text)

    async def show(self, _: object) -> None:
        self._announce()
        while True:
            self.copy()
            await asyncio.sleep(0.05)

    def _announce(self) -> None:
        with Reader(self._folder) as reader:
            row = next(reader.trials(), None)
            if row and row.state != "waiting" and row.attempts > self._attempt:
                self._attempt = row.attempts
                verb = "runs" if row.state == "running" else "ran"
                self._console.complain(f"Job {reader.meta.id} {verb} on {_where(row)}.")

    def copy(self) -> None:
        try:
            if self._attempt and self._on_broken_pipe:
                self._follower.copy()
        except BrokenPipeError:
            assert self._on_broken_pipe is not None
            tell, self._on_broken_pipe = self._on_broken_pipe, None
            tell()


def _where(row: TrialRow) -> str:
    return place_text(row.machine or "", row.gpus or ())


def has_run(reader: Reader) -> bool:
    """Of an attempt that is open or was lost, nobody knows how far it came."""
    begun = (each for each in reader.attempts() if each.started)
    return any("ran" in each.places[0] or each.outcome in (None, "lost") for each in begun)


def job_status(reader: Reader) -> int:
    """As a shell would give that of the command."""
    if not has_run(reader):
        return NEVER_RAN
    row = reader.trial(0)
    if row.state == "succeeded":
        return 0
    if row.exit_code is None:
        return 128 + signal.SIGTERM if row.state != "failed" else 1
    return 128 - row.exit_code if row.exit_code < 0 else row.exit_code or _TIMED_OUT


def job_summary(reader: Reader) -> Iterator[str]:
    run, row, attempt = reader.meta.id, next(reader.trials(), None), reader.last_attempt(0)
    if row and row.state == "running":
        yield f"Job {run} goes on, on {_where(row)}. Take it back with: remotetrial resume {run}"
    elif row is None or row.state == "waiting":
        yield f"Job {run} has stopped. Carry on with: remotetrial resume {run}"
    elif not has_run(reader):
        yield f"Job {run} did not run: {row.reason}"
    else:
        yield from (f"Warning: {text}" for text in row.warning_texts)
        for path in (reader.folder.stream(0, name) for name in ("stdout", "stderr")):
            if path.exists() and path.stat().st_size >= HEAD + TAIL:
                yield f"Warning: the middle of its {path.stem} was left out. `fetch` has all of it."
        lasted = duration_text((row.ended or 0) - (row.started or 0))
        value = "" if row.value is None else f", value {value_text(row.value)}"
        ending = "was cancelled" if row.state == "cancelled" else row.state
        yield f"Job {run} {ending} after {lasted}{value}{f': {row.reason}' if row.reason else '.'}"
        if row.state == "failed":
            yield f"To debug it there: remotetrial shell {run} 0"
    if attempt and (names := attempt.places[0].get("outputs")):
        listed = ", ".join(names[:_NAMED]) + " and more" * (len(names) > _NAMED)
        yield f"It wrote {listed}. To bring that here: remotetrial fetch {run} 0"
