"""A GPU as its machine last described it."""

from __future__ import annotations

from typing import Any, Literal

import attrs

from .machine import Machine


@attrs.frozen(kw_only=True)
class GpuProcess:
    pid: int
    user: str | None = None
    name: str = ""
    memory_mib: int | None = None
    kind: Literal["trial", "desktop", "outsider"] = "outsider"  # "trial": of any run or user


@attrs.frozen(kw_only=True)
class Holder:
    """A trial of another run that holds a slot on this GPU."""

    user: str
    pid: int
    cap: int | None = None
    memory_mib: int = 0


@attrs.frozen(kw_only=True)
class Rival:
    """Another user's run that waits for this GPU, and could use it."""

    user: str
    needs: int  # GPUs at once


@attrs.frozen(kw_only=True)
class Gpu:
    """One device: a whole GPU or a MIG instance, which has its parent's index."""

    index: int
    uuid: str
    name: str = ""
    memory_total_mib: int | None = None
    memory_used_mib: int | None = None
    utilization: int | None = None
    processes: tuple[GpuProcess, ...] = ()
    mig: bool = False
    exclusive: bool = False  # its compute mode admits one process
    fault: str | None = None  # why no trial can use it, as in "it needs a reset"
    busy: str | None = None  # who else computes on it, as in "bob's process 4242 (python)"
    outside_mib: int = 0  # memory in use that no trial's reservation covers
    holders: tuple[Holder, ...] = ()
    claimed_since: float | None = None  # when the longest-waiting other run began to wait for it
    rivals: tuple[Rival, ...] = ()

    @property
    def label(self) -> int | str:
        """How results name it."""
        return self.uuid if self.mig else self.index

    def is_allowed_on(self, machine: Machine) -> bool:
        return machine.gpu_indices is None or self.index in machine.gpu_indices

    def listing(self, obstacle: str | None) -> dict[str, Any]:
        """Its entry in `gpus --json` and `Pool.gpus`. `obstacle` is why a trial cannot have it."""
        names = "index", "uuid", "name", "memory_total_mib", "memory_used_mib", "utilization"
        return {
            **{name: getattr(self, name) for name in names},
            "processes": [attrs.asdict(process) for process in self.processes],
            "usable": obstacle is None,
            "reason": obstacle,
        }
