"""What each tool costs on one machine: for each trial, between trials, and before the first."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Iterator
from functools import partial

from ..contenders import NUMBER, ON_GPUS, Contender, Work, ours, peers, xargs
from ..lab import Lab
from ..options import Options
from ..results import US, Table, Target, Unmeasured

XARGS, XARGS_SH, SSH = "local xargs", "local xargs with sh -c", "ssh host true"
_WARM_UP = 0.2  # the share of trials that do not count
# So many times fewer trials, without a delay and with one, so that a sample takes a few seconds.
_SLOW = {"GNU parallel": (12, 50), "Ray": (1, 25), "HyperQueue": (1, 3)}
_QUEUE = 200  # HyperQueue sends tasks ahead only when many wait


def no_ops(lab: Lab, count: int) -> Work:
    """Each trial makes an empty file, whose time the kernel notes."""
    return Work(["touch", f"{lab.board}/{NUMBER}"], count, slots=2)


def no_op_times(lab: Lab, count: int) -> list[float]:
    times = sorted(each.stat().st_mtime for each in os.scandir(lab.board))
    if len(times) != count:
        raise Unmeasured(f"{len(times)} trials ran, and not {count}")
    return times


def rate(options: Options) -> Iterator[Table]:
    """No-op trials a second, on 2 slots."""

    def measure(contender: Contender, count: int, round_trip: int) -> float:
        with Lab(round_trip / 1000) as lab:
            lab.start(contender(lab, no_ops(lab, count)))
            lab.finish()
            times = no_op_times(lab, count)[int(count * _WARM_UP) :]
        return (len(times) - 1) / (times[-1] - times[0])

    rivals = options.chosen(peers(options.peers))
    limits = {XARGS: xargs, XARGS_SH: partial(xargs, shell=True)}
    for round_trip in options.round_trips:
        table = Table(f"No-op trials at {round_trip} ms", "trials/s", "higher", XARGS)
        if not round_trip:
            table.targets = [Target(US, "at least", 0.75, XARGS)]
            table.targets += [Target(name, "at least", 0.65, XARGS) for name in ON_GPUS]
            table.targets += [Target(US, "at least", 1, rival) for rival in rivals]
        contenders = {}
        for name, each in options.chosen({**limits, US: ours, **ON_GPUS, **rivals}).items():
            count = options.size(1500, 200) // _SLOW.get(name, (1, 1))[bool(round_trip)]
            contenders[name] = partial(measure, each, max(count, 10), round_trip)
        yield table.measure(contenders, options.rounds_or(3 if round_trip else 5))


def gap(options: Options) -> Iterator[Table]:
    """The median time for which one slot is idle between trials of 0.2 s."""
    count = options.size(15, 5)

    def measure(contender: Contender, round_trip: int) -> float:
        with Lab(round_trip / 1000) as lab:
            stamp = f"date +%s.%N >>{lab.board}/clock"
            work = Work(["sh", "-c", f"{stamp}; sleep 0.2; {stamp}"], _QUEUE, slots=1)
            lab.start(contender(lab, work))
            lab.until(lambda: len(lab.lines()) > 2 * count, every=0.5)
            times = list(map(float, lab.lines()))
        return 1000 * statistics.median(times[2 * n + 2] - times[2 * n + 1] for n in range(count))

    contenders = options.chosen({XARGS: xargs, US: ours, **ON_GPUS, **peers(options.peers)})
    for round_trip in options.round_trips:
        table = Table(f"Gap between trials at {round_trip} ms", "ms", "lower", XARGS)
        table.targets = [Target(US, "at most", 1.25, XARGS)]
        table.targets += [Target(name, "at most", 1.4, XARGS) for name in ON_GPUS]
        measures = {name: partial(measure, each, round_trip) for name, each in contenders.items()}
        yield table.measure(measures, options.rounds_or(3 if round_trip else 2))


def login(round_trip: int) -> float:
    with Lab(round_trip / 1000) as lab:
        lab.start(["ssh", "-F", str(lab.ssh_config), "gpu0", "true"])
        lab.process.wait()
        took = time.time() - lab.typed
        lab.finish()
    return took


def start(options: Options) -> Iterator[Table]:
    """From typing the command to the first trial's start, on a machine that has nothing yet."""

    def measure(contender: Contender, round_trip: int) -> float:
        with Lab(round_trip / 1000) as lab:
            work = Work(["sh", "-c", f"date +%s.%N >>{lab.board}/clock"], 20, slots=2)
            lab.start(contender(lab, work))
            return min(map(float, lab.until(lab.lines))) - lab.typed

    with_tpe = f"{US}, TPE"
    variants = {
        US: ours,
        with_tpe: partial(ours, search="tpe", goal="minimize"),
        f"{US}, openssh": partial(ours, transport="openssh"),
    }
    contenders = options.chosen({**variants, **ON_GPUS, **peers(options.peers)})
    for round_trip in options.round_trips:
        table = Table(f"First trial's start at {round_trip} ms", "s", "lower", SSH)
        table.targets = [Target(name, "at most", 3, SSH) for name in (US, with_tpe)]
        table.targets += [Target(US, "at most", 1, "HyperQueue")]
        measures = {name: partial(measure, each, round_trip) for name, each in contenders.items()}
        rounds = options.rounds_or(3 if round_trip else 5)
        yield table.measure({SSH: partial(login, round_trip), **measures}, rounds)
