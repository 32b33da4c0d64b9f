"""`fetch`: copies a trial's output files from its machine."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
from argparse import Namespace
from pathlib import Path

from ...code.objects import Objects
from ...errors import ConfigError, MachineError, RunError
from ...experiment.machines import machines_of
from ...model.machine import Machine
from ...model.wording import deleted_text
from ...record import Reader
from ...record.finding import find_run
from ...remote.download import download
from ...remote.visit import visit
from ...runner.protocol import Listing
from ..naming import is_trial, only_trial, trial_number
from ..text import complain, say
from ..tools.visiting import Visits

_NAMED = 10


def fetch(arguments: Namespace) -> None:
    run, trial, pattern = arguments.run, arguments.trial, arguments.pattern
    if pattern is None and is_trial(run):  # as in `fetch best '*.pt'`
        run, trial, pattern = None, run, trial
    with Reader(find_run(run)) as reader:
        if pattern is None and not is_trial(trial) and only_trial(reader) is not None:
            trial, pattern = None, trial
        number = trial_number(reader, trial)
        begun = [each for each in reader.attempts() if each.trial == number and each.started]
        if not begun:
            raise ConfigError(f"Trial {number} has not started, so it has no files.")
        places = max(begun, key=lambda attempt: attempt.number).places
        if places[0].get("was_deleted"):
            raise ConfigError(deleted_text(number))
        # A job that had to move has left earlier outputs behind. Only a job's places list them.
        places += [p for each in reversed(begun) for p in each.places if p.get("outputs")]
        fetching = _Fetch(reader, number, (pattern or "*").replace(os.sep, "/"), arguments.output)
        with machines_of(reader) as machines:
            asyncio.run(
                fetching.run({each["machine"]: machines[each["machine"]] for each in places})
            )


class _Fetch:
    def __init__(self, reader: Reader, trial: int, pattern: str, target: str | None) -> None:
        self._run = reader.meta.id
        self._trial = trial
        self._pattern = pattern
        self._is_job = reader.meta.is_job
        self._artifacts = reader.folder.trial(trial) / "artifacts"
        self._target = Path(target).expanduser() if target else self._artifacts
        spec = reader.groups()[reader.trial(trial).group]
        self._sources: set[Path] = set()
        if target and spec["snapshot"]:
            with contextlib.suppress(RunError):
                names = Objects(reader.folder.objects).files(spec["snapshot"]["manifest"])
                self._sources = {Path(spec["config"]["code"], name) for name in names}
        if self._target.is_file():
            raise ConfigError(f"{self._target} is a file. Give -o a folder.")
        self._there: list[str] = []
        self._work_dir = ""

    async def run(self, machines: dict[str, Machine | ConfigError]) -> None:
        copies: dict[Path, None] = {}
        async with Visits() as visits:
            for name, machine in reversed(machines.items()):  # rank 0's files come last, and stay
                visits.doing[name] = "copying"
                [answer] = (await visits.each({name: self._copy(visits, machine)})).values()
                if isinstance(answer, MachineError):
                    raise MachineError(f"{name}: {answer}")
                copies.update(dict.fromkeys(answer))
        if not copies:
            raise RunError(self._nothing(", ".join(machines)))
        for path in copies:
            say(str(path))

    async def _copy(self, visits: Visits, machine: Machine | ConfigError) -> list[Path]:
        if isinstance(machine, ConfigError):
            raise machine
        async with visit(visits.transport(machine), machine, run=self._run) as stay:
            wanted = self._trial, [self._pattern], self._target, self._make_way
            copies = await download(
                stay.link, *wanted, tell=lambda t: complain(f"{machine.name}: {t}")
            )
            if not copies:
                self._work_dir = stay.link.hello["work_dir"]
                listed = await stay.call({"op": "list", "trial": self._trial}, Listing)
                self._there += [name for name, _, version in listed if version]
            return copies

    def _make_way(self, path: Path) -> bool:
        """A file of the user's code may have edits that exist nowhere else."""
        if path.resolve() in self._sources and path.exists():
            names = (path.with_name(f"{path.name}.~{n}~") for n in itertools.count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            complain(f"{path} is replaced. Yours is now {kept}.")
        return True

    def _nothing(self, where: str) -> str:
        if not self._there and self._artifacts.is_dir():
            return (
                f"Trial {self._trial} has no files on {where} now. See {self._artifacts} instead."
            )
        if not self._there and self._is_job:
            return f"The job has no files on {where}: it wrote none, or `gc` removed them."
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
