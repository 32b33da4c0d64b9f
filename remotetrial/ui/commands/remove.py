"""`rm`: removes runs, here and on their machines."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from argparse import Namespace

from ...errors import ConfigError, MachineError
from ...experiment.machines import machines_used
from ...experiment.running import is_queued
from ...model.machine import Machine
from ...record import Reader, RunFolder
from ...record.finding import find_runs
from ...remote.visit import SLOW_DISK, visit
from ..text import complain, counts_text, one_line, say
from ..tools.visiting import Visits


def remove(arguments: Namespace) -> int:
    folders: dict[str, RunFolder] = {}
    machines: dict[str, Machine | ConfigError] = {}
    runs_on: dict[str, list[str]] = {}
    locks: dict[str, contextlib.ExitStack] = {}
    lines = []
    with contextlib.ExitStack() as stack:
        for folder in find_runs(arguments.runs):
            with Reader(folder) as reader:
                run, name = reader.meta.id, reader.meta.name
                if folder.is_live() or reader.left_on() or is_queued(folder):
                    raise ConfigError(f"Run {run} may be at work. First `remotetrial stop {run}`.")
                folder.check_no_shell()
                locks[run] = stack.enter_context(contextlib.ExitStack())
                locks[run].enter_context(folder.locked())  # so that nobody resumes it meanwhile
                folders[run] = folder
                lines.append(
                    f"  {run}{f' ({name})' if name else ''}: {counts_text(reader.counts())}"
                )
                used = {} if reader.meta.simulated else machines_used(reader)
            machines |= used
            for label in used:
                runs_on.setdefault(label, []).append(run)
        errors = asyncio.run(_clear(machines, runs_on, lines, arguments.yes))
        if errors is None:
            say("Nothing was removed.")
            return 1
        kept = {run: label for label in errors for run in runs_on[label]}
        for label, error in errors.items():
            complain(f"{label}: {error}")
        for run, folder in folders.items():
            if run in kept:
                complain(
                    f"Run {run} is kept here, so that `rm` can try {kept[run]} again. If that "
                    f"machine is gone for good, delete {folder.path}."
                )
            else:
                folder.discard(run)
                locks.pop(run).close()  # Windows removes no file that is open
                folder.remove()
                say(f"Removed run {run}.")
    return 1 if kept else 0


async def _clear(
    machines: dict[str, Machine | ConfigError],
    runs_on: dict[str, list[str]],
    lines: list[str],
    yes: bool,
) -> dict[str, MachineError] | None:
    """By machine, why its files are still there. None if the user said no."""

    async def collect(machine: Machine | ConfigError, runs: list[str]) -> int:
        if isinstance(machine, ConfigError):
            raise machine
        async with visit(visits.transport(machine), machine) as stay:
            return await stay.call({"op": "collect", "whole": runs, "partly": []}, int, SLOW_DISK)

    async with Visits() as visits:
        if not yes:
            if not (visits.console.prompt and sys.stdin.isatty()):
                raise ConfigError("`rm` asks first, and there is no terminal. Add --yes.")
            head = "These runs' results, logs and outputs would go, here and on their machines:"
            complain("\n".join([head, *map(one_line, lines)]))
            if not await visits.agrees("Remove them for good?"):
                return None
        answers = await visits.each({n: collect(each, runs_on[n]) for n, each in machines.items()})
    return {name: each for name, each in answers.items() if isinstance(each, MachineError)}
