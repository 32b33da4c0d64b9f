"""`run` and `resume`: hold a run in this terminal until it ends."""

from __future__ import annotations

import asyncio
import contextlib
import shlex
import signal
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from ...config import read_config
from ...config.settings import Config
from ...engine import Engine
from ...errors import ConfigError, MachineError
from ...experiment import running
from ...experiment.edits import passed_over
from ...model.results import Event
from ...record import Reader, RunFolder
from ..console import Console
from ..detaching import LOG, Detacher
from ..finding import find_run, latest_unfinished
from ..live import Live, suits_terminal
from ..plain import Plain
from ..summary import exit_status, failures, summary
from ..text import UNREACHED, complain, say
from .logs import Follower

_SETTLING = 3.0  # how long `--detach` stays for a refusal, when no trial starts


def run(arguments: Namespace) -> int:
    if arguments.one_trial and arguments.detach:
        raise ConfigError("--try shows a trial's output, so it cannot go with --detach.")
    config = read_config(arguments.config, arguments.overrides)
    if arguments.one_trial:
        config = attrs.evolve(config, search=attrs.evolve(config.search, trials=1))
    detacher = Detacher() if arguments.detach else None
    folder = running.create(config, arguments.dir, simulate=arguments.simulate)
    return _Foreground(folder, detacher, arguments.one_trial).main(config)


def resume(arguments: Namespace) -> int:
    detacher = Detacher() if arguments.detach else None
    folder = find_run(arguments.run)
    with Reader(folder) as reader:
        for text in passed_over(reader, arguments.overrides, arguments.retry_failed, _as_options):
            complain(text)
        has_finished = reader.state() == "finished"
    is_bare = not (arguments.run or arguments.overrides or arguments.retry_failed)
    if has_finished and is_bare and (other := latest_unfinished()):
        complain(f"Only an earlier run is unfinished: remotetrial resume {other}")
    session = _Foreground(folder, detacher, one_trial=False)
    return session.main(None, overrides=arguments.overrides, retry_failed=arguments.retry_failed)


def _as_options(overrides: list[str]) -> str:
    return " ".join(f"--set {shlex.quote(each)}" for each in overrides)


class _Foreground:
    """Holds a run in this terminal: its display, its signals, and its summary."""

    def __init__(self, folder: RunFolder, detacher: Detacher | None, one_trial: bool) -> None:
        self._folder = folder
        self._one_trial = one_trial
        self._detacher = detacher
        self._console = Console()
        is_live = suits_terminal() and not (detacher or one_trial)
        self._display = Live(self._console) if is_live else Plain(self._console)
        self._engine: Engine | None = None
        self._signal: int | None = None
        self._troubles: dict[str | None, str] = {}  # the last thing said of each machine
        self._has_worked = False

    def main(self, config: Config | None, **options: Any) -> int:
        began = time.monotonic()
        with Reader(self._folder) as reader:
            had_ended = reader.meta.state == "finished"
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
            was_idle = had_ended and not self._has_worked and reader.meta.state == "finished"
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
                self._console.say(f"Run {engine.id}, kept in {self._folder.path}")
                engine.spawn(self._display.show(engine))
                if self._detacher:
                    engine.spawn(self._leave(engine, self._detacher))
                if self._one_trial:
                    self._show_output(engine)
                await engine.finished()

    @contextlib.contextmanager
    def _signals(self, cancel: Callable[[], object]) -> Iterator[None]:
        """A closed terminal leaves the trials running, as does a second Ctrl-C."""

        def handle(number: int) -> None:
            engine, is_first, self._signal = self._engine, not self._signal, number
            if engine is None:
                cancel()
            elif is_first and number != signal.SIGHUP:
                engine.notice("Stopping the trials. Ctrl-C again leaves at once.")
                engine.halt()
            else:
                engine.halt(detach=True)

        loop = asyncio.get_running_loop()
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        for number in numbers:
            loop.add_signal_handler(number, handle, number)
        try:
            yield
        finally:
            for number in numbers:
                loop.remove_signal_handler(number)

    async def _leave(self, engine: Engine, detacher: Detacher) -> None:
        await engine.until(lambda: all(m.state != "connecting" for m in engine.status().machines))
        await engine.until(lambda: engine.status().has_attempts, _SETTLING)
        if not engine.is_halted:
            complain(
                f"It carries on in the background, and writes {LOG} there. "
                f"See `remotetrial status {engine.id}` and `remotetrial stop {engine.id}`."
            )
            detacher.leave(self._folder.path)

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
