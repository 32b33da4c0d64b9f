"""`shell`: an interactive shell in a trial's folder and environment, on its machine."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
import sys
from argparse import Namespace

import attrs

from ... import system
from ...code.objects import Objects
from ...engine import Group, GroupSpec, Provisioner, Secrets
from ...errors import ConfigError, MachineError
from ...experiment.again import spec_of
from ...experiment.machines import machines_of
from ...model.machine import Machine
from ...record import Meta, Reader
from ...record.finding import find_run
from ...remote.upload import Uploader
from ...remote.visit import Visit, visit
from ...runner.protocol import Slot, Work
from ..naming import run_and_trial, trial_number
from ..text import complain, place_text
from ..tools.gpu_check import GpuCheck
from ..tools.terminal import converse
from ..tools.visiting import Visits

# No start-up file is read, since one might undo `setup`. The command is put into the history.
_SHELL = (
    "command -v bash >/dev/null || PS1={prompt} exec sh -i; PS1={prompt} HISTFILE=/dev/null "
    """PROMPT_COMMAND='history -s -- "$__RT"; unset PROMPT_COMMAND __RT' __RT={command} """
    "exec bash --norc -i"
)


def shell(arguments: Namespace) -> int:
    run, trial = run_and_trial(arguments.run, arguments.trial)
    with Reader(find_run(run)) as reader:
        row = reader.trial(trial_number(reader, trial))
        if row.machine is None:
            raise ConfigError(f"Trial {row.number} has not started, so it has no machine yet.")
        if reader.meta.is_job and (reader.folder.is_live() or row.state == "running"):
            raise ConfigError(
                f"This job is using its folder. First `remotetrial stop {reader.meta.id}`."
            )
        alone = reader.folder.in_shell() if reader.meta.is_job else contextlib.nullcontext()
        with alone, machines_of(reader) as machines:
            if isinstance(machine := machines[row.machine], ConfigError):
                raise machine
            return asyncio.run(_Shell(reader, row.number, machine).run())


class _Shell:
    def __init__(self, reader: Reader, number: int, machine: Machine) -> None:
        self._run = reader.meta.id
        self._meta = Meta(reader.meta.text)  # what is set on it is not stored
        self._row = row = reader.trial(number)
        self._machine = machine
        self._objects = Objects(reader.folder.objects)
        attempt = reader.last_attempt(number)
        self._ran = attempt.places[0].get("ran") if attempt else None
        self._group = Group(row.group, _for_shell(spec_of(reader, row)))

    async def run(self) -> int:
        machine, group = self._machine, self._group
        async with Visits() as visits, contextlib.AsyncExitStack() as stack:
            secrets = Secrets()
            await secrets.require([group.spec.trial.env, machine.env], visits.console.prompt)
            staying = visit(visits.transport(machine), machine, run=self._run)
            stay = await stack.enter_async_context(staying)
            uploader = Uploader(stay.link, self._objects, self._tell)
            provisioner = Provisioner(
                self._run, self._objects, secrets, self._meta, complain, is_for_shell=True
            )
            await provisioner.define(group, machine, stay.link, uploader, self._tell)
            work = group.work(group.spec.call or {}, self._row.parameters)
            await uploader.ensure(work["objects"])
            for may_take_gpus in (True, False):  # another may take it first
                slot = await self._slot(stay, may_take_gpus=may_take_gpus)
                order = group.order(f"{self._row.number}.{self._row.attempts + 1}", work, None)
                order.update({"work": self._interactive(work), "slot": slot})
                if (status := await converse(stay, order)) is not None:
                    return status
        raise MachineError(f"{machine.name} could not start the shell. Try again.")

    def _tell(self, text: str) -> None:
        complain(f"{self._machine.name}: {text}")

    async def _slot(self, stay: Visit, *, may_take_gpus: bool) -> Slot:
        machine, wanted, free = self._machine, len(self._row.gpus or ()), []
        if wanted and may_take_gpus and not machine.slurm:
            check = GpuCheck(machine, stay.link.hello["cores"], await stay.read_gpus())
            free = [gpu for gpu in check.gpus if check.obstacle(gpu) is None]
            free = sorted(free, key=lambda gpu: len(gpu.holders))[:wanted]
        where = place_text(machine.name, [gpu.label for gpu in free])
        lack = f" It has {len(free)} of the trial's {wanted} GPUs, as no more are free."
        lack = " No GPU is free, so it has none." if not free else lack
        lack = " That is the login node, so it has no GPU." if machine.slurm else lack
        complain(f"A shell on {where}.{lack if len(free) < wanted else ''} `exit` ends it.")
        if self._ran and self._ran["code"] and not self._group.spec.job:
            complain("It has a fresh copy of the trial's code, which is deleted afterwards.")
        complain("Mend the code on your own computer: no edit in here reaches another run.")
        command = self._command()
        complain(f"To start the trial, press the up arrow, or type:\n  {command}")
        cap = machine.trials_per_gpu or 1
        return {"gpus": [gpu.uuid for gpu in free], "cap": cap if free else None, "since": None}

    def _command(self) -> str:
        if self._ran:
            return self._ran["command"]
        return self._group.work(self._group.spec.call or {}, self._row.parameters)["script"]

    def _interactive(self, work: Work) -> Work:
        prompt = shlex.quote(f"{self._run} trial {self._row.number}$ ")
        script = _SHELL.format(prompt=prompt, command=shlex.quote(self._command()))
        term = os.environ.get("TERM", system.USUAL_TERM) if sys.stdout.isatty() else "dumb"
        script = f"export TERM={shlex.quote(term)}; {script}"
        return {**work, "script": script, "argv": None, "ending": None}


def _for_shell(spec: GroupSpec) -> GroupSpec:
    """One process, with no time limit and nothing to read from it."""
    trial = attrs.evolve(
        spec.trial,
        ranks=1,
        nodes=1,
        timeout=None,
        metric_pattern=(),
        metric_file=None,
        resume_command=None,
        resumable=False,
    )
    environment = attrs.evolve(spec.environment, preload=())
    return attrs.evolve(spec, trial=trial, environment=environment, start_from=None)
