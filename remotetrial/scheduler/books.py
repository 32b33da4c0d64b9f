"""What is known of one machine, and what this run has booked on it.

Our own trials are counted here and never taken from a reading, which lags behind both their
start and their end.
"""

from __future__ import annotations

import attrs

from ..model.gpus import Gpu
from ..model.machine import Machine
from .messages import MachineDown, Place, Request, SetAside


@attrs.define(eq=False)
class Booking:
    """One running trial."""

    group: int
    request: Request
    places: tuple[Place, ...]


@attrs.define(eq=False)
class MachineBooks:
    """What the scheduler knows of one machine, with this run's bookings on it."""

    name: str
    ordinal: int  # breaks ties in favour of the machine that was listed first
    settings: Machine
    down: MachineDown | None
    cores: int | None = None
    gpus: tuple[Gpu, ...] | None = None  # the last good reading: sizes outlast a failed probe
    probe_error: str | None = None
    probe_hopeless: bool = False
    environments: dict[str, str | None] = attrs.field(factory=dict)  # to the error, if any
    aside: dict[str | None, SetAside] = attrs.field(factory=dict)  # by UUID; None: all of it
    depths: dict[Request, int] = attrs.field(factory=dict)

    running: dict[Booking, Place] = attrs.field(factory=dict)
    on_gpu: dict[str, dict[Booking, Place]] = attrs.field(factory=dict)
    vacated: set[str] = attrs.field(factory=set)  # GPUs that a trial left after the last reading
    booked_cpus: int = 0
    gpuless: int = 0  # how many of `running` have no GPU

    def add(self, booking: Booking, place: Place) -> None:
        self.running[booking] = place
        self.booked_cpus += booking.request.cpus or 0
        self.gpuless += not place.gpus
        for uuid in place.gpus:
            self.on_gpu.setdefault(uuid, {})[booking] = place

    def remove(self, booking: Booking) -> None:
        place = self.running.pop(booking)
        self.booked_cpus -= booking.request.cpus or 0
        self.gpuless -= not place.gpus
        self.vacated.update(place.gpus)
        for uuid in place.gpus:
            del self.on_gpu[uuid][booking]
            if not self.on_gpu[uuid]:
                del self.on_gpu[uuid]

    def trials_on(self, gpu: Gpu) -> int:
        """Of this run and of others."""
        return len(self.on_gpu.get(gpu.uuid, ())) + len(gpu.holders)

    def allowed_gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus or () if gpu.is_allowed_on(self.settings)]

    def gpus_needed(self, request: Request) -> int:
        """Until the machine is read, a request that leaves `gpus` open may need one."""
        if request.gpus is None and self.gpus != ():
            return 1
        return fewest_gpus(request)


def fewest_gpus(request: Request) -> int:
    return request.gpus or (1 if request.gpu_memory else 0)


def may_use_gpus(request: Request) -> bool:
    return request.gpus != 0 or bool(request.gpu_memory)
