"""What machines get done with no dispatcher, and what their reserves cost."""

from __future__ import annotations

import random
import signal
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from remotetrial.errors import Error
from remotetrial.record import Reader, RunFolder

from ..contenders import Work, ours
from ..lab import Lab
from ..options import Options
from ..results import Table, Target, Unmeasured
from .dispatch import no_op_times, no_ops
from .fleet import busy_seconds, changes_of

CONNECTED, WITH_KEY, WITHOUT_KEY = "connected", "with `unattended`", "without the key"
_SLOWNESS = (1, 2, 4)  # how many times longer a trial takes on each machine
_GPUS = 2
_MEAN = 1.5  # seconds of a trial on the fastest machine
_KEYS: dict[str, dict[str, Any]] = {WITHOUT_KEY: {}, WITH_KEY: {"unattended": "12h"}}


def absence(options: Options) -> Iterator[Table]:
    """How busy 3 unequal machines stay while the dispatcher is frozen for half of a sweep."""
    seconds = options.size(240, 20)  # that a connected sweep takes
    count = round(seconds * _GPUS * sum(1 / each for each in _SLOWNESS) / _MEAN)
    rng = random.Random(0)
    lengths = [round(1000 * _MEAN * rng.uniform(0.2, 1.8)) for _ in range(count)]

    def measure(leaves_at: float, keys: dict[str, Any] | None) -> float:
        """With no `keys`, the dispatcher stays. `leaves_at` is a share of the sweep."""
        with Lab(machines=len(_SLOWNESS), gpus=_GPUS) as lab:
            _start_sweep(lab, lengths, keys or {})
            first = lab.until(lambda: changes_of(lab))[0][0]
            left, back = first + leaves_at * seconds, first + (leaves_at + 0.5) * seconds
            lab.until(lambda: time.time() > left, 2 * seconds)
            if keys is not None:
                lab.process.send_signal(signal.SIGSTOP)
                with lab.unplugged():
                    lab.until(lambda: time.time() > back, 2 * seconds)
                lab.process.send_signal(signal.SIGCONT)
            lab.finish(2 * seconds)
            changes = changes_of(lab)
        if len(starts := [at for at, step in changes if step > 0]) != count:
            raise Unmeasured(f"{len(starts)} trials ran, and not {count}")
        until = min(back, starts[-1])  # from the last start on, no work is left
        return 100 * busy_seconds(changes, left, until) / (until - left) / _GPUS / len(_SLOWNESS)

    for half, leaves_at in (("middle", 0.25), ("last", 0.5)):
        table = Table(f"GPUs busy in the {half} half of a sweep", "%", "higher", CONNECTED)
        table.targets = [Target(WITH_KEY, "at least", 0.95, CONNECTED)]
        rows = options.chosen({CONNECTED: None, **_KEYS})
        measures = {name: partial(measure, leaves_at, keys) for name, keys in rows.items()}
        yield table.measure(measures, options.rounds_or(1))


def _start_sweep(lab: Lab, milliseconds: list[int], keys: dict[str, Any]) -> None:
    note = f"$EPOCHREALTIME >>{lab.board}/clock"
    script = f"echo 1 {note}; sleep $(($1 * SLOWNESS))e-3; echo -1 {note}"
    machines = [
        {"host": alias, "env": {"SLOWNESS": str(slowness)}}
        for alias, slowness in zip(lab.servers, _SLOWNESS, strict=True)
    ]
    space = [{"n": number, "ms": each} for number, each in enumerate(milliseconds)]
    work = Work(["bash", "-c", script, "trial", "{{ms}}"], len(space), _GPUS)
    lab.start(ours(lab, work, gpus=1, machines=machines, space=space, **keys))


def reserve(options: Options) -> Iterator[Table]:
    """What a reserve of 10,000 trials costs in memory, at the start and for each trial."""
    count = options.size(10_000, 100)
    memory = Table(f"A machine's memory with {count:,} trials waiting", "MB", "lower")
    added = f"added by {WITH_KEY.removeprefix('with ')}"
    memory.targets = [Target(added, "at most", 10)]

    def resident(keys: dict[str, Any]) -> float:
        with Lab() as lab:
            script = f"echo >>{lab.board}/clock; [ {{{{n}}}} -lt 2 ] || exec sleep 999"
            argv = ours(lab, Work(["sh", "-c", script], count + 4, slots=2), **keys)
            lab.start([*argv, "--dir", str(lab.folder / "run")])
            lab.until(lambda: len(lab.lines()) == 4 and (not keys or _reserved(lab) > count - 200))
            time.sleep(3)  # the last orders arrive
            return sum(each.memory_info().rss for each in lab.processes_on("gpu0")) / 1e6

    def start(keys: dict[str, Any]) -> float:
        with Lab() as lab:
            work = Work(["sh", "-c", f"date +%s.%N >>{lab.board}/clock; sleep 9"], count, slots=2)
            lab.start(ours(lab, work, **keys))
            return min(map(float, lab.until(lab.lines))) - lab.typed

    def rate(keys: dict[str, Any]) -> float:
        with Lab() as lab:
            lab.start(ours(lab, no_ops(lab, count // 2), **keys))
            lab.finish()
            times = no_op_times(lab, count // 2)
        return (len(times) - 1) / (times[-1] - times[0])

    first = Table(f"First trial's start with {count:,} waiting", "s", "lower", WITHOUT_KEY)
    first.targets = [Target(WITH_KEY, "at most", 1.1, WITHOUT_KEY)]
    speed = Table("No-op trials while connected", "trials/s", "higher", WITHOUT_KEY)
    for table, measure, rounds in ((memory, resident, 3), (first, start, 15), (speed, rate, 3)):
        measures = {name: partial(measure, keys) for name, keys in _KEYS.items()}
        table.measure(measures, options.rounds_or(rounds))
    pairs = zip(memory.samples(WITH_KEY), memory.samples(WITHOUT_KEY), strict=False)
    memory.rows[added] = [with_key - without for with_key, without in pairs]
    yield from (memory, first, speed)


def _reserved(lab: Lab) -> int:
    try:
        with Reader(RunFolder(lab.folder / "run")) as reader:
            return sum(bool(row.machine) for row in reader.reserves())
    except Error:
        return 0
