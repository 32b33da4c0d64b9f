"""Whether costs stay flat as trials and machines grow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .. import scheduler
from ..contenders import ours
from ..lab import Lab, cpu_seconds
from ..options import Options
from ..results import Table, Target
from .dispatch import no_op_times, no_ops


def scale(options: Options) -> Iterator[Table]:
    """Time, CPU and memory of a run of 100,000 no-op trials, against runs of 10,000."""
    few, many = options.size((10_000, 100_000), (100, 1_000))
    small, large = f"{few:,} trials", f"{many:,} trials"
    tables = [
        Table("Time for each trial", "ms", "lower", small),
        Table("Dispatcher's CPU for each trial", "ms", "lower", small),
        Table("Dispatcher's peak memory", "MB", "lower", small),
    ]
    tables[0].targets = [Target(large, "at most", 1.2, small)]
    tables[2].targets = [Target(large, "at most", 200)]
    for _ in range(options.rounds_or(1)):
        before, during, after = _long_run(few), _long_run(many), _long_run(few)
        for table, first, middle, last in zip(tables, before, during, after, strict=True):
            table.rows.setdefault(small, []).extend([first, last])
            table.rows.setdefault(large, []).extend([middle, middle])  # against either neighbour
    yield from tables


def _long_run(count: int) -> tuple[float, float, float]:
    with Lab() as lab:
        lab.start(ours(lab, no_ops(lab, count)))
        pid, seen = lab.process.pid, [0.0, 0.0]

        def has_ended() -> bool:
            with contextlib.suppress(OSError, IndexError):
                peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
                seen[:] = cpu_seconds(pid), int(peak) * 1024 / 1e6
            return lab.process.poll() is not None

        empty = lab.board.stat().st_mtime_ns
        lab.until(lambda: lab.board.stat().st_mtime_ns != empty, every=0.01)
        starting_up = cpu_seconds(pid)
        lab.until(has_ended, patience=60 + count / 150)
        lab.finish()
        times = no_op_times(lab, count)
    return 1000 * (times[-1] - times[0]) / count, 1000 * (seen[0] - starting_up) / count, seen[1]


def decision(options: Options) -> Iterator[Table]:
    """One scheduling decision among 1,000 machines against 10, with no I/O."""
    clusters = {f"{n:,} machines": scheduler.Cluster(n) for n in (10, options.size(1000, 100))}
    few, many = clusters
    table = Table("One scheduling decision", "µs", "lower", few)
    table.targets = [Target(many, "at most", scheduler.TARGET, few)]
    contenders = {name: lambda c=c: 1e6 * c.seconds_per_step() for name, c in clusters.items()}
    yield table.measure(contenders, options.rounds_or(scheduler.ROUNDS))
