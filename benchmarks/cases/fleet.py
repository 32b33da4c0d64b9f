"""Many machines at once. They all share this computer's cores with the dispatcher."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

import psutil

from ..contenders import Work, ours
from ..lab import Lab, cpu_seconds
from ..options import Options
from ..results import Absent, Table, Target

_GPUS = 8
_MEMORY_EACH = 70e6  # a machine's sshd, runner, keepers and trials
_WAVES = 2


def fleet(options: Options) -> Iterator[Table]:
    """100 SSH hosts with 8 simulated GPUs each, kept full of 30 s trials."""
    machines, seconds = options.size((100, 30), (4, 3))
    slots = machines * _GPUS
    if psutil.virtual_memory().available < machines * _MEMORY_EACH:
        raise Absent(f"it needs {machines * _MEMORY_EACH / 1e9:.0f} GB of free memory")
    with Lab(machines=machines, gpus=_GPUS) as lab:
        note = f"$EPOCHREALTIME >>{lab.board}/clock"
        work = Work(["bash", "-c", f"echo 1 {note}; sleep {seconds}; echo -1 {note}"], 10**6, _GPUS)
        lab.start(ours(lab, work, gpus=1))
        lab.until(lambda: _first_full(changes_of(lab), slots), patience=180, every=0.5)
        groups = {"dispatcher": [lab.process.pid], "all runners and keepers": _runners()}
        began, before = time.time(), {name: _cpu(pids) for name, pids in groups.items()}
        lab.until(lambda: time.time() > began + _WAVES * seconds, 2 * _WAVES * seconds, 0.5)
        ended, after = time.time(), {name: _cpu(pids) for name, pids in groups.items()}
        changes = changes_of(lab)
    title = f"{machines} machines, {slots} slots"
    busy = Table(f"{title}: busy once full", "%", "higher")
    busy.rows = {"slots": [100 * busy_seconds(changes, began, ended) / (ended - began) / slots]}
    busy.targets = [Target("slots", "at least", 95)]
    cpu = Table(f"{title}: CPU", "% of a core", "lower")
    for name in groups:
        spent = sum(now - before[name][pid] for pid, now in after[name].items())
        cpu.rows[name] = [100 * spent / (ended - began)]
    cpu.targets = [Target("dispatcher", "at most", 25)]
    filling = Table(f"{title}: until full", "s", "lower")
    filling.rows = {"from typing the command": [_first_full(changes, slots) - lab.typed]}
    yield from (busy, cpu, filling)


def _runners() -> list[int]:
    """The runners and their forks. Their command lines are the only ones with `-ISc`."""
    listed = psutil.process_iter(["cmdline"])
    return [p.pid for p in listed if "-ISc" in (p.info["cmdline"] or ())]


def _cpu(pids: Iterable[int]) -> dict[int, float]:
    found = {}
    for pid in pids:
        try:
            found[pid] = cpu_seconds(pid)
        except OSError:
            continue  # a probe's child
    return found


def changes_of(lab: Lab) -> list[tuple[float, int]]:
    """When the number of running trials rose or fell, by their own clocks."""
    return sorted((float(at), int(step)) for step, at in map(str.split, lab.lines()))


def _first_full(changes: Iterable[tuple[float, int]], slots: int) -> float:
    """When as many trials had started as there are slots, or 0."""
    starts = [at for at, step in changes if step > 0]
    return starts[slots - 1] if len(starts) >= slots else 0


def busy_seconds(changes: Iterable[tuple[float, int]], began: float, ended: float) -> float:
    """The time that trials ran between two moments, added up."""
    return sum(step * (ended - max(at, began)) for at, step in changes if at < ended)
