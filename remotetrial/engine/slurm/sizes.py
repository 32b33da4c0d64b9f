"""How large a Slurm job to ask for, given the trials and the user's own `sbatch` options."""

from __future__ import annotations

import re
from collections.abc import Sequence

import attrs

from ...model.machine import Machine, Slurm
from ...scheduler import Request


def settings(machine: Machine) -> Slurm:
    assert isinstance(machine.slurm, Slurm)
    return machine.slurm


def _gpus(request: Request) -> int:
    return request.gpus or (1 if request.gpu_memory else 0)


@attrs.frozen
class Size:
    """The size of a Slurm job.

    GPUs and cores are for each node. None leaves them to `options` or to the cluster.
    """

    nodes: int
    gpus: int | None
    cores: int | None

    @classmethod
    def of(cls, machine: Machine, request: Request) -> Size:
        """What the settings leave open follows from the trials."""
        slurm = settings(machine)
        gpus, cores = slurm.gpus_per_job, slurm.cpus_per_job
        if gpus is None and not ask_for_gpus(slurm.options):
            gpus = _gpus(request)
        if cores is None and request.cpus and not ask_for_cores(slurm.options):
            cores = request.cpus * max(1, _by_gpus(gpus, machine, request) or 1)
        return cls(request.nodes, gpus, cores)

    def holds(self, request: Request) -> bool:
        return (
            self.nodes >= request.nodes
            and (self.gpus is None or self.gpus >= _gpus(request))
            and (self.cores is None or self.cores >= (request.cpus or 0))
        )

    def trials(self, machine: Machine, request: Request) -> int:
        """An estimate of how many run in it at once. It errs on the low side."""
        each = _by_gpus(self.gpus, machine, request)
        if request.cpus or each is None:
            by_cores = (self.cores or 1) // (request.cpus or 1)
            each = min(each or by_cores, by_cores)
        return max(1, min(each, machine.slots or each)) * (self.nodes // request.nodes)


def _by_gpus(gpus: int | None, machine: Machine, request: Request) -> int | None:
    """None for trials that take no GPU."""
    need = _gpus(request) or (1 if request.gpus is None and gpus != 0 else 0)
    return (gpus or need) * (machine.trials_per_gpu or 1) // need if need else None


def bulk(request: Request) -> tuple[int, int, int]:
    """Orders requests by the size of the job that they need."""
    return request.nodes, _gpus(request), request.cpus or 0


_OURS = re.compile(
    r"-[JNnoeD]|--(job-name|nodes|ntasks|ntasks-per-node|output|error|chdir|requeue)(=|$)"
)
_UNWORKABLE = re.compile(r"-[aMW]|--(array|wrap|wait|test-only|clusters?)(=|$)")


def overruled_options(options: Sequence[str]) -> list[str]:
    return list(filter(_OURS.match, options))


def unworkable_options(options: Sequence[str]) -> list[str]:
    """With these, `sbatch` would not return one job that runs our script on this cluster."""
    return list(filter(_UNWORKABLE.match, options))


def ask_for_gpus(options: Sequence[str]) -> bool:
    return _has(options, r"-G|--gpus|--(gres|tres-per-task)[= ]\S*\b(gpu|shard|mps)\b")


def ask_for_cores(options: Sequence[str]) -> bool:
    return _has(options, r"-c|--cpus-per-|--exclusive")


def sets_gres(options: Sequence[str]) -> bool:
    return _has(options, r"--gres[= ]")


def _has(options: Sequence[str], pattern: str) -> bool:
    return re.search(f"(?:^| )(?:{pattern})", " ".join(options)) is not None
