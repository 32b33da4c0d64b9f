"""`gc`: removes from the machines the files that no run needs any more."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
import sys
from argparse import Namespace

import attrs

from ...errors import ConfigError, RunError
from ...experiment.machines import machines_of, machines_used
from ...model.machine import Machine
from ...model.wording import count_text, size_text
from ...record import Reader, RunFolder
from ...record.finding import find_runs
from ...remote.visit import SLOW_DISK, is_abandoned, visit
from ...runner.protocol import Collect, Survey
from ...runner.wire import QUEUE
from ...supplies.trees import cache_home
from ..text import complain, say
from ..tools.visiting import Visits


@attrs.frozen
class _Disk:
    """One `work_dir`, and what its runner's survey says of each run there."""

    machine: Machine
    work_dir: str
    runs: Survey


def gc(arguments: Namespace) -> int:
    folders: dict[str, RunFolder] = {}
    machines: dict[str, Machine | ConfigError] = {}
    with contextlib.ExitStack() as stack:
        for folder in find_runs(arguments.runs) if arguments.runs else RunFolder.all():
            try:
                with Reader(folder) as reader:
                    folders[reader.meta.id] = folder
                    machines.update(_machines(reader, stack))
            except RunError as error:
                complain(f"{error} Its files are kept.")
        if not arguments.runs:
            _empty_cache()
        if not machines:
            which = "such run" if arguments.runs else "run of this computer"
            say(f"No {which} has files on any machine.")
            return 0
        return asyncio.run(_Collection(folders, arguments.yes, bool(arguments.runs)).run(machines))


def _empty_cache() -> None:
    """Of wheels, and of the versions that `requirements` had last time."""
    if any(folder.is_live() for folder in RunFolder.all()):
        return
    folders = [cache_home() / name for name in ("wheels", "resolved")]
    if size := sum(path.stat().st_size for each in folders for path in each.rglob("*.whl")):
        say(f"This computer: freed {size_text(size)} of wheels.")
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _machines(reader: Reader, stack: contextlib.ExitStack) -> dict[str, Machine | ConfigError]:
    """Each under a name that is the same for the same disk, whichever run it comes from."""
    if not reader.meta.simulated:
        return machines_used(reader)
    if _need(reader.folder) or not any(reader.folder.path.glob("simulated/*/work/runs/*")):
        return {}
    hosts = stack.enter_context(machines_of(reader)).values()
    distinct = dict.fromkeys(each for each in hosts if isinstance(each, Machine))
    return {f"{reader.meta.id}'s simulated host {n}": each for n, each in enumerate(distinct)}


def _need(folder: RunFolder) -> str | None:
    """Why a run's files have to stay."""
    try:
        folder.check_no_shell()
    except RunError:
        return "a `shell` is open in it"
    try:
        with Reader(folder) as reader:
            state, counts = reader.state(), reader.counts()
            unfinished = counts["waiting"] or counts["running"] or reader.attempts(open_only=True)
            has_strays = reader.meta.strays or reader.meta.slurm_jobs
    except RunError:
        return "its record cannot be read"
    if state == "running":
        return "it is running"
    if unfinished or state not in ("finished", "failed"):
        return "it can be resumed"
    return "a lost trial may still be running, which `stop` ends" if has_strays else None


class _Collection:
    def __init__(self, folders: dict[str, RunFolder], yes: bool, are_named: bool) -> None:
        self._are_named = are_named  # so other runs are none of its business
        self._folders = folders
        self._yes = yes
        self._needs: dict[str, str | None] = {}

    async def run(self, machines: dict[str, Machine | ConfigError]) -> int:
        async with Visits() as visits:
            found = await visits.each(
                {name: _survey(visits, each) for name, each in machines.items()}
            )
            disks = {name: disk for name, disk in found.items() if isinstance(disk, _Disk)}
            self._needs = {run: _need(folder) for run, folder in self._folders.items()}
            with_outputs = await self._consent(visits, disks)
            for run, folder in self._folders.items():  # it may have been resumed meanwhile
                self._needs[run] = self._needs[run] or _need(folder)
            work = {name: self._collect(visits, disk, with_outputs) for name, disk in disks.items()}
            freed = await visits.each(work)
        outcomes = {**found, **freed}
        for name, outcome in outcomes.items():
            if isinstance(outcome, int):
                say(f"{name}: freed {size_text(outcome)}.")
                self._tell_kept(disks[name], with_outputs)
            else:
                complain(f"{name}: {outcome}")
        return 0 if all(isinstance(each, int) for each in outcomes.values()) else 1

    def _ended(self, disk: _Disk) -> dict[str, int]:
        """The runs that nothing needs, each with the bytes of its outputs."""
        ours = (run for run in disk.runs if run in self._needs and not self._needs[run])
        return {run: disk.runs[run]["outputs"] for run in ours}

    async def _consent(self, visits: Visits, disks: dict[str, _Disk]) -> bool:
        outputs = [
            f"  {name}: {size_text(size)} of run {run}"
            for name, disk in disks.items()
            for run, size in self._ended(disk).items()
            if size
        ]
        if self._yes or not (outputs and visits.console.prompt and sys.stdin.isatty()):
            return self._yes
        head = "Ended runs have outputs, for `fetch` to bring or written into their code's copy:"
        complain("\n".join([head, *outputs]))
        return await visits.agrees("Remove them for good?")

    async def _collect(self, visits: Visits, disk: _Disk, with_outputs: bool) -> int:
        ended = self._ended(disk)
        partly = [run for run, size in ended.items() if size and not with_outputs]
        whole = [*(ended.keys() - partly), *filter(is_abandoned, disk.runs)]
        async with visit(visits.transport(disk.machine), disk.machine) as stay:
            request: Collect = {"op": "collect", "whole": whole, "partly": partly}
            if not self._are_named:
                request["kept"] = True
            return await stay.call(request, int, SLOW_DISK)

    def _tell_kept(self, disk: _Disk, with_outputs: bool) -> None:
        strangers = []
        for run, sizes in sorted(disk.runs.items()):
            if run not in self._needs:
                is_known = self._are_named or is_abandoned(run) or run.startswith(QUEUE)
                strangers += [] if is_known else [sizes["bytes"]]
            elif need := self._needs[run]:
                say(f"  Kept {size_text(sizes['bytes'])} of run {run}: {need}.")
                if kept := sizes.get("kept"):
                    say(f"    It also holds {size_text(kept)} of data and packages, until `rm`.")
            elif sizes["outputs"] and not with_outputs:
                size = size_text(sizes["outputs"])
                say(f"  Kept {size} of run {run}'s outputs: `gc --yes` removes them.")
        if strangers:
            say(
                f"  Kept {size_text(sum(strangers))} of {count_text(len(strangers), 'run')} that "
                f"this computer does not know, in {disk.work_dir}/runs."
            )


async def _survey(visits: Visits, machine: Machine | ConfigError) -> _Disk:
    if isinstance(machine, ConfigError):
        raise machine
    async with visit(visits.transport(machine), machine) as stay:
        runs = await stay.call({"op": "survey"}, Survey, SLOW_DISK)
        return _Disk(machine, stay.link.hello["work_dir"], runs)
