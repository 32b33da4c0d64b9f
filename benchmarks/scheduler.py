"""What one scheduling decision costs with 1,000 machines, against 10. The target is at most 3x.

Every machine has 8 GPUs, all in use, and 100,000 trials of three shapes wait. A step ends one
trial and decides what follows. The two sizes take turns, so that both meet the same noise.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections import deque

from remotetrial.model.gpus import Gpu
from remotetrial.model.machine import Machine
from remotetrial.scheduler import (
    GpusRead,
    MachineSet,
    MachineUp,
    Released,
    Request,
    Scheduler,
    Start,
    Wanted,
)

TARGET = 3
ROUNDS, STEPS = 15, 200
WAITING = 100_000
SHAPES = [Request(gpus=1), Request(gpu_memory=10_000), Request(gpus=2)]


class Cluster:
    def __init__(self, machines: int) -> None:
        self.scheduler = Scheduler()
        self.running: deque[int] = deque()
        for number in range(machines):
            name = f"gpu{number}"
            gpus = [Gpu(index=i, uuid=f"{name}-{i}", memory_total_mib=24_000) for i in range(8)]
            self.scheduler.apply(MachineSet(name, Machine(name)))
            self.scheduler.apply(MachineUp(name, cores=64))
            self.scheduler.apply(GpusRead(name, tuple(gpus)))
        for number in range(WAITING):
            self.scheduler.apply(Wanted(demand=number, group=0, request=SHAPES[number % 3]))
        self.decide()

    def decide(self) -> None:
        orders = self.scheduler.decide(now=0)
        self.running.extend(order.booking for order in orders if isinstance(order, Start))

    def seconds_per_step(self) -> float:
        began = time.process_time()
        for _ in range(STEPS):
            self.scheduler.apply(Released(self.running.popleft()))
            self.decide()
        return (time.process_time() - began) / STEPS


def main() -> int:
    small, large = Cluster(10), Cluster(1000)
    rounds = [(small.seconds_per_step(), large.seconds_per_step()) for _ in range(ROUNDS)]
    for machines, times in zip((10, 1000), zip(*rounds, strict=True), strict=True):
        print(f"{machines:>5} machines: {statistics.median(times) * 1e6:.0f} us for a decision")
    ratios = [many / few for few, many in rounds]
    ratio = statistics.median(ratios)
    print(f"ratio {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}); target at most {TARGET}")
    return 0 if ratio <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
