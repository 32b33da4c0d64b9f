"""What a run's scheduler would make of one machine's GPUs."""

from __future__ import annotations

from ...model.gpus import Gpu
from ...model.machine import Machine
from ...remote.link import gpus_in
from ...runner.protocol import Reading
from ...scheduler import GpusRead, MachineSet, MachineUp, Request, Scheduler


class GpuCheck:
    def __init__(self, machine: Machine, cores: int, reading: Reading | None) -> None:
        gpus = gpus_in(reading) if reading else None
        self.gpus = gpus or ()
        self._name = name = machine.name
        self._scheduler = Scheduler()
        self._scheduler.apply(MachineSet(name, machine))
        self._scheduler.apply(MachineUp(name, cores))
        if reading:
            self._scheduler.apply(GpusRead(name, gpus, reading["error"], hopeless=True))

    def obstacle(self, gpu: Gpu, memory: int | None = None) -> str | None:
        """Why a one-GPU trial that needs `memory` MiB would not get this GPU now."""
        return self._scheduler.gpu_obstacle(self._name, gpu.uuid, memory)

    def misfit(self, request: Request) -> str | None:
        """Why the machine could never hold such a trial."""
        return self._scheduler.misfit(self._name, request)
