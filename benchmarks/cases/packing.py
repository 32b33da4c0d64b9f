"""What `gpu_memory: auto` gains on small trials, and what settings of its own cost a submit."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.support.loads import occupy

from ..contenders import Work, ours
from ..lab import Lab
from ..options import Options
from ..results import Table, Target, Unmeasured

_DEFAULT, _AUTO = "the default", "`gpu_memory: auto`"


def packing(options: Options) -> Iterator[Table]:
    """Trials an hour on one simulated 24 GB GPU, for trials of 4 GB, 15 % load and 6 s."""

    def measure(count: int, **keys: str) -> float:
        with Lab(gpus=1) as lab:
            stamp = f"date +%s.%N >>{lab.board}/clock"
            use = occupy(lab.servers["gpu0"].folder / "gpus", 4096, 15)
            work = Work(["sh", "-c", f"{stamp}; {use}; sleep 6; {stamp}"], count, slots=16)
            lab.start(ours(lab, work, gpus=1, **keys))
            lab.finish(600)
            times = list(map(float, lab.lines()))
        if len(times) != 2 * count:
            raise Unmeasured("a trial ran out of memory")
        return 3600 * count / (max(times) - min(times))

    table = Table("Small trials on one GPU", "trials/h", "higher", _DEFAULT)
    table.targets = [Target(_AUTO, "at least", 3.5, _DEFAULT)]
    measures = {
        _DEFAULT: partial(measure, options.size(5, 2)),
        _AUTO: partial(measure, options.size(60, 7), gpu_memory="auto"),
    }
    yield table.measure(measures, options.rounds_or(1))


def submits(options: Options) -> Iterator[Table]:
    """A pool's time for 10,000 no-op submits that each have a setting of their own."""

    def measure(key: str, count: int) -> float:
        with Lab() as lab:
            driver = Path(__file__).parents[1] / "drivers/submits.py"
            lab.start([sys.executable, str(driver), key, str(count), str(lab.board)])
            lab.finish(600)
            return 1000 * float(lab.lines()[0]) / count

    count, rounds = options.size(10_000, 200), options.rounds_or(1)
    names = {"one `env`": "same", "each its own `env`": "env", "each its own `timeout`": "timeout"}
    table = Table("Time for each submit", "ms", "lower", "one `env`")
    table.targets = [Target(name, "at most", 2, table.reference) for name in list(names)[1:]]
    yield table.measure({name: partial(measure, key, count) for name, key in names.items()}, rounds)

    # Any other key gives each trial a group, which every machine must get ready for.
    sizes = {f"{n:,} submits": partial(measure, "retries", n) for n in (count // 50, count // 5)}
    few, many = sizes
    table = Table("Time for each submit with its own `retries`", "ms", "lower", few)
    table.targets = [Target(many, "at most", 1.2, few)]
    yield table.measure(sizes, rounds)
