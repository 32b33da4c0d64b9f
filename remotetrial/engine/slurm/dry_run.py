"""Asking a Slurm login node whether it would take a run's job, without queueing one."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from ...errors import MachineError
from ...model.machine import Machine
from ...remote.visit import Visit
from ...scheduler import Request
from . import commands
from .login import Answer, has_gres, way_to_slurm
from .sizes import Size, settings, unworkable_options

_PATIENCE = 45.0


async def try_sbatch(stay: Visit, machine: Machine, request: Request) -> None:
    slurm, size = settings(machine), Size.of(machine, request)
    if unworkable := unworkable_options(slurm.options):
        raise MachineError(f"no run works with {' '.join(unworkable)}. Take it out of `options`.")
    if not size.holds(request):
        raise MachineError(
            "a job is too small for a trial. Raise `gpus_per_job` or `cpus_per_job`."
        )

    async def ask(argv: Sequence[str]) -> Answer:
        return Answer.of(await stay.run(argv, "", _PATIENCE))

    way = await way_to_slurm(ask)
    folder, gres = stay.link.hello["work_dir"], await has_gres(ask, way)
    argv = commands.sbatch(slurm, size, stay.id, folder, has_gres=gres)
    argv = [*way, argv[0], "--test-only", *argv[1:]]
    ran = await stay.run(argv, "#!/bin/sh\ntrue\n", _PATIENCE)
    if complaint := Answer.of(ran).complaint:
        raise MachineError(
            f"Slurm would refuse the job: {complaint.rstrip('.')}. Check the machine's `slurm` "
            "keys against `sinfo`."
        )
    if slurm.time and (partition := slurm.partition or commands.read_partition(ran["errors"])):
        await _check_time(stay, way, slurm.time, partition)


async def _check_time(stay: Visit, way: Sequence[str], time: str, partition: str) -> None:
    """`sbatch` takes a job that is too long for its partition, and leaves it pending for ever."""
    sinfo = ["sinfo", "--noheader", f"--partition={partition}", "--format=|%l"]
    ran = await stay.run([*way, *sinfo], "", _PATIENCE)
    limit = max(re.findall(r"\|(\S+)", ran["output"]), key=commands.seconds, default="")
    if commands.seconds(limit) < commands.seconds(time) < math.inf:
        raise MachineError(
            f"`time` is {time}, but partition {partition} allows {limit}, so the job would never "
            "start. Lower `time`, or choose another `partition`."
        )
