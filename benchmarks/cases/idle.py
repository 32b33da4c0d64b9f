"""What a machine pays while nothing runs on it."""

from __future__ import annotations

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from remotetrial.runner.gpu.collector import PACES, Collector
from remotetrial.runner.loop import Loop
from remotetrial.testing.gpus import SimulatedGpus

from ..contenders import Contender, Work, clusters, our_pool
from ..lab import PATH, Lab, cpu_seconds
from ..options import Options
from ..results import US, Table, Target

_SETTLING = 7.0  # spare processes have left by then
_LEASES = 1000


def runner(options: Options) -> Iterator[Table]:
    """Memory and CPU of all that a tool keeps on an idle machine, apart from sshd."""
    resident = Table("Idle machine: resident memory", "MB", "lower")
    resident.targets = [Target(US, "at most", 20)]
    own = Table("Idle machine: proportional memory (PSS)", "MB", "lower")
    cpu = Table("Idle machine: CPU", "% of a core", "lower", targets=[Target(US, "at most", 0.5)])

    def measure(name: str, contender: Contender) -> float:
        # Ours is watched for a whole round of its slowest chore, the GPU probe.
        seconds = options.size(PACES["idle"][0] if name == US else 5, 1)
        with Lab(gpus=8) as lab:
            done = lab.board / "done"
            lab.start(contender(lab, Work(["true"], 4, slots=2, then_idle=str(done))))
            lab.until(done.exists)
            time.sleep(_SETTLING)
            processes = lab.processes_on("gpu0")
            before = sum(cpu_seconds(each.pid) for each in processes)
            time.sleep(seconds)
            spent = sum(cpu_seconds(each.pid) for each in processes) - before
            memory = [each.memory_full_info() for each in processes]
        cpu.rows.setdefault(name, []).append(100 * spent / seconds)
        own.rows.setdefault(name, []).append(sum(each.pss for each in memory) / 1e6)
        return sum(each.rss for each in memory) / 1e6

    contenders = options.chosen({US: our_pool, **clusters(options.peers)})
    measures = {name: lambda n=name, c=each: measure(n, c) for name, each in contenders.items()}
    yield from (resident.measure(measures, options.rounds_or(1)), own, cpu)


def collector(options: Options) -> Iterator[Table]:
    """CPU of watching 8 simulated GPUs at each pace, apart from nvidia-smi, and of one lease."""
    with multiprocessing.get_context("spawn").Pool(len(PACES)) as pool:  # they nearly always sleep
        found = pool.starmap(_watch, [(pace, options.size(30, 2)) for pace in PACES])
    cpu = Table("GPU collector: CPU", "% of a core", "lower")
    cpu.rows = {pace: [share] for pace, (share, _) in zip(PACES, found, strict=True)}
    cpu.targets = [Target(pace, "at most", 1) for pace in PACES]
    lease = Table("GPU collector: CPU for a lease", "ms", "lower")
    lease.rows = {"take and release": [cost for _, cost in found]}
    yield from (cpu, lease)


def _watch(pace: str, seconds: float) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        gpus, loop, readings = SimulatedGpus(Path(folder), 8), Loop(), []
        watcher = Collector(
            loop,
            run=pace,
            environ={"PATH": f"{gpus.bin}:{PATH}"},
            cwd=folder,
            on_reading=readings.append,
            need_nvml=lambda: None,
        )
        watcher.pace(pace)
        watcher.start()
        while not readings:
            loop.run_once()
        over, before = [], time.process_time()
        loop.call_later(seconds, lambda: over.append(time.process_time()))
        while not over:
            loop.run_once()
        costs = []
        for _ in range(_LEASES):
            began = time.process_time()
            watcher.acquire(gpus.uuids[:1], keeper=1, cap=1, memory_mib=0, since=None).release()
            costs.append(time.process_time() - began)
        watcher.close()
    return 100 * (over[0] - before) / seconds, 1000 * statistics.median(costs)
