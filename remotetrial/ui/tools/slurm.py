"""Asking a Slurm login node whether it would take a run's job, without queueing one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...engine.slurm import commands, options
from ...engine.slurm.sizes import Size, settings
from ...errors import MachineError
from ...hosts.visit import Visit
from ...model.machine import Machine
from ...scheduler import Request

_PATIENCE = 45.0


async def try_sbatch(stay: Visit, machine: Machine, request: Request) -> None:
    slurm, size = settings(machine), Size.of(machine, request)
    if unworkable := options.unworkable(slurm.options):
        raise MachineError(f"no run works with {' '.join(unworkable)}. Take it out of `options`.")
    if not size.holds(request):
        raise MachineError(
            "a job is too small for a trial. Raise `gpus_per_job` or `cpus_per_job`."
        )
    argv = commands.sbatch(slurm, size, stay.id, stay.link.hello["work_dir"])
    way = await _way_to_slurm(stay)
    argv = [*way, argv[0], "--test-only", *argv[1:]]
    status, _, answer = await _run(stay, argv, "#!/bin/sh\ntrue\n")
    if status:
        complaint = "; ".join(answer[-1000:].splitlines()) or f"exit status {status}"
        raise MachineError(
            f"Slurm would refuse the job: {complaint.rstrip('.')}. Check the machine's `slurm` "
            "keys against `sinfo`."
        )
    if slurm.time and (partition := commands.read_partition(answer)):
        await _check_time(stay, way, slurm.time, partition)


async def _check_time(stay: Visit, way: Sequence[str], time: str, partition: str) -> None:
    """`sbatch` takes a job that is too long for its partition, and leaves it pending for ever."""
    sinfo = ["sinfo", "--noheader", f"--partition={partition}", "--format=|%l"]
    _, output, _ = await _run(stay, [*way, *sinfo])
    limit = output.rpartition("|")[2].strip()
    if commands.seconds(limit) < commands.seconds(time) < math.inf:
        raise MachineError(
            f"`time` is {time}, but partition {partition} allows {limit}, so the job would never "
            "start. Lower `time`, or choose another `partition`."
        )


async def _way_to_slurm(stay: Visit) -> Sequence[str]:
    for prefix in commands.PREFIXES:
        status, _, _ = await _run(stay, [*prefix, "sh", "-c", "command -v sbatch"])
        if not status:
            return prefix
    raise MachineError(
        "it has no `sbatch`, not even in a login shell. Name a Slurm login node, or remove `slurm`."
    )


async def _run(stay: Visit, argv: Sequence[str], text: str = "") -> tuple[int, str, str]:
    status, output, errors = await stay.call("run", argv=argv, input=text, timeout=_PATIENCE)
    return status, output, errors
