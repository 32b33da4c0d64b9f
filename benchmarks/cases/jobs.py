"""What `exec` costs: the wait for one job, and the memory of a long queue."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from functools import partial

import psutil

from ..lab import Lab
from ..options import Options
from ..results import US, Table, Target, Unmeasured
from .dispatch import SSH, login

_EXEC = ("remotetrial", "exec", "--on")


def job(options: Options) -> Iterator[Table]:
    """From typing `exec` to its command's start, on a GPU machine that has the code."""

    def measure(round_trip: int) -> float:
        with Lab(round_trip / 1000) as lab:
            for number in range(50):
                (lab.code / f"module{number}.py").write_text(f"# {number}\n" * 2000)
            for _ in range(2):
                lab.start([*_EXEC, "gpu0", "--", f"date +%s.%N >>{lab.board}/clock"])
                lab.finish()
            return float(lab.lines()[1]) - lab.typed

    for round_trip in options.round_trips:
        table = Table(f"A job's start at {round_trip} ms", "s", "lower", SSH)
        table.targets = [Target(US, "at most", 2.5, SSH)]
        measures = {SSH: partial(login, round_trip), US: partial(measure, round_trip)}
        yield table.measure(measures, options.rounds_or(15 if not round_trip else 5))


def queue(options: Options) -> Iterator[Table]:
    """Resident memory while 50 jobs wait for 2 machines, under `unattended`."""
    count = options.size(50, 6)
    with Lab(machines=2, gpus=1) as lab:
        gate = f"until [ -e {lab.board}/open$1 ]; do sleep 0.05; done"
        words = "--set", "unattended=12h", "--detach", "--", "sh", "-c"
        began = time.monotonic()
        for number in range(count):
            script = f"echo $1 >>{lab.board}/clock; {gate}"
            lab.start([*_EXEC, "gpu0,gpu1", *words, script, "job", str(number)])
            lab.finish()
        each = (time.monotonic() - began) / count
        there = {alias: lab.processes_on(alias) for alias in lab.servers}
        everything = set(psutil.Process().children(recursive=True))
        here = [p for p in everything.difference(*there.values()) if "python" in p.name()]
        megabytes = {"this computer": _megabytes(here)}
        megabytes["a machine"] = max(map(_megabytes, there.values()))
        logins = max(server.log.count("Accepted publickey") for server in lab.servers.values())
        for number in range(count):  # one at a time, so that the trials' own record has an order
            (lab.board / f"open{number}").touch()
            deadline = time.monotonic() + 60
            while len(lab.lines()) < min(count, number + 3) and time.monotonic() < deadline:
                time.sleep(0.01)
        if (order := lab.lines()) != list(map(str, range(count))):
            raise Unmeasured(f"the jobs started in the order {' '.join(order)}")
    memory = Table(f"Memory with {count} jobs queued", "MB", "lower")
    memory.rows = {name: [value] for name, value in megabytes.items()}
    memory.targets = [Target("this computer", "at most", 1000), Target("a machine", "at most", 500)]
    costs = Table(f"Queueing {count} jobs", "count or s", "lower")
    costs.rows = {"seconds for each": [each], "logins to a machine": [logins]}
    yield from (memory, costs)


def _megabytes(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6
