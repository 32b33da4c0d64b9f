"""Holds a run in this terminal until it ends: its display, its signals, and its summary."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

import attrs

from .. import system
from ..config.settings import Config
from ..engine import Engine
from ..errors import MachineError
from ..experiment import running
from ..model.results import Event
from ..model.signals import SIGHUP, SIGPIPE
from ..record import Reader, RunFolder
from ..record.describing import exit_status
from ..record.folder import LOG
from .console import Console
from .detaching import Detacher
from .following import Follower
from .jobs import JobOutput, job_status, job_summary
from .live import Live, suits_terminal
from .plain import Plain
from .summary import failures, summary
from .text import UNREACHED, complain, say

_SETTLING = 3.0  # how long `--detach` stays for a refusal, when no trial starts


class Foreground:
    """With `one_trial`, that trial's output is shown."""

    def __init__(
        self, folder: RunFolder, detacher: Detacher | None = None, *, one_trial: bool = False
    ) -> None:
        self._folder = folder
        self._one_trial = one_trial
        self._detacher = detacher
        self._console = Console()
        is_live = suits_terminal() and not (detacher or one_trial)
        with Reader(folder) as reader:
            self._is_job, self._had_ended = reader.meta.is_job, reader.meta.state == "finished"
        self._display: Live | Plain | JobOutput = (Live if is_live else Plain)(self._console)
        if self._is_job and not detacher:
            self._display = JobOutput(self._console, folder, lambda: self._halt(SIGPIPE))
        self._engine: Engine | None = None
        self._signal: int | None = None
        self._troubles: dict[str | None, str] = {}  # the last thing said of each machine
        self._has_worked = False

    def main(self, config: Config | None, **options: Any) -> int:
        began = time.monotonic()
        try:
            asyncio.run(self._drive(config, options))
        except asyncio.CancelledError:
            if self._signal is None:
                raise
            if config is None:
                complain(UNREACHED)
        except MachineError as error:
            raise self._in_short(error) from None
        with Reader(self._folder) as reader:
            if isinstance(self._display, JobOutput):
                self._display.copy()
                for line in job_summary(reader):
                    complain(line)
                return 128 + self._signal if self._signal else job_status(reader)
            was_idle = self._had_ended and not self._has_worked and reader.meta.state == "finished"
            seconds = None if was_idle else time.monotonic() - began
            causes = () if self._one_trial else failures(reader)  # its output is on the screen
            for line in (*causes, *summary(reader, seconds)):
                say(line)
            return 128 + self._signal if self._signal else exit_status(reader)

    def _hear(self, event: Event) -> None:
        """Output of `setup` that several machines share is shown once."""
        self._has_worked |= event.kind in ("started", "ended")
        if event.kind == "machine":
            text = event.message.removeprefix(f"{event.machine}: ")
            first = next((name for name, said in self._troubles.items() if said == text), None)
            self._troubles[event.machine] = text
            if "\n" in text and first not in (None, event.machine):
                event = attrs.evolve(event, message=f"{event.machine}: the same as on {first}.")
        self._display.hear(event)

    def _in_short(self, error: MachineError) -> MachineError:
        """Without the machines' reasons, if they are the last things on the screen."""
        hosts = self._engine.status().machines if self._engine else ()
        reasons = [self._troubles.get(host.name, "").partition(". ")[0] for host in hosts]
        if self._has_worked or not (hosts and all(each and each in str(error) for each in reasons)):
            return error
        return MachineError("No machine could be used, for the reasons above.")

    async def _drive(self, config: Config | None, options: dict[str, Any]) -> None:
        opening = running.running(
            self._folder, config, prompt=self._console.prompt, listener=self._hear, **options
        )
        task = asyncio.current_task()
        assert task is not None
        with self._signals(task.cancel):
            async with opening as engine:
                self._engine = engine
                if not self._is_job:
                    self._console.say(f"Run {engine.id}, kept in {self._folder.path}")
                engine.spawn(self._display.show(engine))
                if self._detacher:
                    engine.spawn(self._leave(engine, self._detacher))
                if self._one_trial and not self._is_job:
                    self._show_output(engine)
                await engine.finished()

    def _signals(self, cancel: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        """A closed terminal leaves the trials running, as does a second Ctrl-C."""

        def handle(number: int) -> None:
            if self._engine is None:
                self._signal = number
                cancel()
            else:
                self._halt(number)

        return system.on_ending(handle)

    def _halt(self, number: int) -> None:
        engine, is_first, self._signal = self._engine, not self._signal, number
        assert engine is not None
        if is_first and number not in (SIGHUP, SIGPIPE):
            what = "job" if self._is_job else "trials"
            engine.notice(f"Stopping the {what}. Ctrl-C again leaves at once.")
        engine.halt(detach=number == SIGHUP or not is_first, exit_status=128 + number)

    async def _leave(self, engine: Engine, detacher: Detacher) -> None:
        await engine.until(lambda: all(m.state != "connecting" for m in engine.status().machines))
        await engine.until(lambda: engine.status().has_attempts, _SETTLING)
        if not engine.is_halted:
            complain(
                f"It carries on in the background, and writes {LOG} there. "
                f"See `remotetrial status {engine.id}` and `remotetrial stop {engine.id}`."
            )
            detacher.leave(self._folder)

    def _show_output(self, engine: Engine) -> None:
        follower = Follower(self._folder, 0)

        def copy(*_: object) -> None:
            with contextlib.suppress(BrokenPipeError):
                follower.copy()

        async def follow() -> None:
            while True:
                copy()
                await asyncio.sleep(0.05)

        engine.listen(copy)  # so that its last lines come before its result
        engine.spawn(follow())
