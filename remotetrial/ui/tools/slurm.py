"""Asking a Slurm login node whether it would take a run's job, without queueing one."""

from __future__ import annotations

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
    argv = [*await _way_to_slurm(stay), argv[0], "--test-only", *argv[1:]]
    if complaint := await _complaint(stay, argv, "#!/bin/sh\ntrue\n"):
        raise MachineError(
            f"Slurm would refuse the job: {complaint.rstrip('.')}. Check the machine's `slurm` "
            "keys against `sinfo`."
        )


async def _way_to_slurm(stay: Visit) -> Sequence[str]:
    for prefix in commands.PREFIXES:
        if not await _complaint(stay, [*prefix, "sh", "-c", "command -v sbatch"]):
            return prefix
    raise MachineError(
        "it has no `sbatch`, not even in a login shell. Name a Slurm login node, or remove `slurm`."
    )


async def _complaint(stay: Visit, argv: Sequence[str], text: str = "") -> str | None:
    status, _, errors = await stay.call("run", argv=argv, input=text, timeout=_PATIENCE)
    return ("; ".join(errors[-1000:].splitlines()) or f"exit status {status}") if status else None
