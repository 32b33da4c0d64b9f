"""What a reader says of a GPU, before anyone has judged whose it is."""

from __future__ import annotations

from collections.abc import Sequence

FAULTS = {
    "lost": "the driver cannot reach it",
    "reset": "it needs a reset",
    "prohibited": "its compute mode is Prohibited",
    "unsliced": "it is in MIG mode and has no instances",
}


class ProbeError(Exception):
    """The GPUs could not be read. The text says why."""


class Device:
    """A whole GPU, or a MIG instance of the GPU `parent`. Memory is in MiB; None is unknown."""

    def __init__(
        self,
        index: int,
        uuid: str,
        name: str = "",
        *,
        total: int | None = None,
        used: int | None = None,
        utilization: int | None = None,
        processes: Sequence[tuple[int, str, int | None]] = (),  # pid, name and memory
        parent: str | None = None,
        exclusive: bool = False,
        display: bool = False,
        fault: str | None = None,  # a key of FAULTS
    ) -> None:
        self.index = index
        self.uuid = uuid
        self.name = name
        self.total = total
        self.used = used
        self.utilization = utilization
        self.processes = [(pid, name, memory) for pid, name, memory in processes]
        self.parent = parent
        self.exclusive = exclusive
        self.display = display
        self.fault = fault


def lost_device(index: int) -> Device:
    """Stands in for a GPU that does not even tell its UUID."""
    return Device(index, f"lost-{index}", fault="lost")
