"""`fetch`."""

from __future__ import annotations

import asyncio
import os
import re
from argparse import Namespace
from pathlib import Path

from ...errors import ConfigError, MachineError, RunError
from ...hosts.download import download
from ...hosts.visit import visit
from ...model.machine import Machine
from ...record import Reader
from ...whereabouts import machines_of
from ..finding import find_run
from ..text import say
from ..tools.visiting import Tour
from .logs import trial_number

_NAMED = 10


def fetch(arguments: Namespace) -> None:
    run, trial, pattern = arguments.run, arguments.trial, arguments.pattern
    if run and pattern is None and re.fullmatch("best|[0-9]+", run) and not os.path.isdir(run):
        run, trial, pattern = None, run, trial  # as in `fetch best '*.pt'`
    with Reader(find_run(run)) as reader:
        number = trial_number(reader, trial)
        begun = [each for each in reader.attempts() if each.trial == number and each.started]
        if not begun:
            raise ConfigError(f"Trial {number} has not started, so it has no files.")
        places = max(begun, key=lambda attempt: attempt.number).places
        errand = _Errand(reader, number, pattern or "*")
        with machines_of(reader) as machines:
            asyncio.run(errand.run({each["machine"]: machines[each["machine"]] for each in places}))


class _Errand:
    def __init__(self, reader: Reader, trial: int, pattern: str) -> None:
        self._run: str = reader.meta("id")
        self._trial = trial
        self._pattern = pattern
        self._target = reader.folder.trial(trial) / "artifacts"
        self._there: list[str] = []
        self._work_dir = ""

    async def run(self, machines: dict[str, Machine | ConfigError]) -> None:
        copies: dict[Path, None] = {}
        async with Tour() as tour:
            for name, machine in reversed(machines.items()):  # rank 0's files come last, and stay
                tour.doing[name] = "copying"
                [answer] = (await tour.each({name: self._copy(tour, machine)})).values()
                if isinstance(answer, MachineError):
                    raise MachineError(f"{name}: {answer}")
                copies.update(dict.fromkeys(answer))
        if not copies:
            raise RunError(self._nothing(", ".join(machines)))
        for path in copies:
            say(str(path))

    async def _copy(self, tour: Tour, machine: Machine | ConfigError) -> list[Path]:
        if isinstance(machine, ConfigError):
            raise machine
        async with visit(tour.transport(machine), machine, run=self._run) as stay:
            copies = await download(stay.link, self._trial, [self._pattern], self._target)
            if not copies:
                self._work_dir = stay.link.hello["work_dir"]
                self._there += [name for name, *_ in await stay.call("list", trial=self._trial)]
            return copies

    def _nothing(self, where: str) -> str:
        if not self._there:
            return (
                f"Trial {self._trial} has no files on {where}: it wrote none under "
                "{{output_dir}}, or `gc` removed them. What it wrote into a copy of the code is "
                f"not fetched: look in {self._work_dir}/runs/{self._run}/code there."
            )
        more = f" and {len(self._there) - _NAMED} more" if self._there[_NAMED:] else ""
        return (
            f"No file of trial {self._trial} matches {self._pattern!r}. "
            f"It has {', '.join(self._there[:_NAMED])}{more}."
        )
