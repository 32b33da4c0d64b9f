"""Every rule that can keep a trial off a machine or a GPU, each with its words for a person."""

from __future__ import annotations

import enum

import attrs

from ..model.gpus import Gpu
from .books import MachineBooks
from .messages import Request


class Wait(enum.IntEnum):
    """What has to go away before a trial can start, from the least lasting to the most."""

    NOTHING = 0
    OUR_TRIALS = 1
    OTHER_RUNS = 2  # their trials end too, and they take turns with us
    OUTSIDE = 3  # other people's programs, faults, lost links: these may never go
    UNUSABLE = 4
    TOO_SMALL = 5


@attrs.frozen
class Obstacle:
    wait: Wait
    text: str
    fix: str | None = None
    watch: bool = False  # a new reading could remove it
    rule: str | None = None  # where only this run's trials hold a GPU: why it takes no more
    chosen: bool = False  # the user's own setting keeps the GPU idle, and nobody else is there

    @property
    def is_routine(self) -> bool:
        """Whether a healthy run meets it whenever it has more trials than room."""
        return self.wait <= Wait.OUR_TRIALS or self.chosen


@attrs.frozen(cache_hash=True)
class Shape:
    """All that decides whether a trial fits. `limited`: a `concurrency` applies to it."""

    request: Request
    limited: bool


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def size(mib: int) -> str:
    return f"{mib} MiB" if mib < 1024 else f"{mib / 1024:.1f}".removesuffix(".0") + " GiB"


def too_small(host: MachineBooks, request: Request) -> Obstacle | None:
    """Why the machine could not hold the trial even if nobody used it."""
    if request.cpus and host.cores is not None and request.cpus > host.cores:
        text = f"trials need {count(request.cpus, 'core')}, but it has {host.cores}"
        return Obstacle(Wait.TOO_SMALL, text, "lower `cpus`")
    need = host.gpus_needed(request)
    if not need or host.gpus is None:
        return None
    has, allowed, left = len(host.gpus), host.allowed_gpus(), host.settings.leave_free
    if has < need:
        but = f"it has {has or 'none'}"
        fix = "lower `gpus`" if has or not request.gpu_memory else "remove `gpu_memory`"
    elif len(allowed) < need:
        but, fix = f"`gpu_indices` allows {len(allowed)} of its {has}", "widen `gpu_indices`"
    elif has - left < need:
        but, fix = f"`leave_free` keeps {left} of its {has} idle", "lower `leave_free`"
    else:
        return _too_little_memory(allowed, need, request.gpu_memory or 0)
    return Obstacle(Wait.TOO_SMALL, f"trials need {count(need, 'GPU')}, but {but}", fix)


def _too_little_memory(gpus: list[Gpu], need: int, memory: int) -> Obstacle | None:
    smaller = [total for gpu in gpus if (total := gpu.memory_total_mib) and total < memory]
    enough = len(gpus) - len(smaller)
    if enough >= need:
        return None
    but = f"it has {enough} that large" if enough else f"its largest has {_exact(max(smaller))}"
    text = f"trials need {count(need, 'GPU')} with {_exact(memory)}, but {but}"
    return Obstacle(Wait.TOO_SMALL, text, "lower `gpu_memory`")


def _exact(mib: int) -> str:
    # A card sold as 24 GB has 24564 MiB: rounded, it would seem to hold the 24 GiB it refuses.
    return size(mib) if mib < 1024 else f"{size(mib)} ({mib} MiB)"


def unavailable(host: MachineBooks, request: Request) -> Obstacle | None:
    """Why the machine takes no such trial at present, however empty it is."""
    found = []
    if host.down:
        found.append(Obstacle(_outside(host.down.hopeless), host.down.reason))
    if aside := host.aside.get(None):
        found.append(Obstacle(_outside(aside.hopeless), f"set aside: {aside.reason}"))
    if request.environment:
        if request.environment not in host.environments:
            found.append(Obstacle(Wait.OUTSIDE, "its environment is being prepared"))
        elif (error := host.environments[request.environment]) is not None:
            found.append(Obstacle(Wait.UNUSABLE, error))
    if request.gpus is None or host.gpus_needed(request):
        if host.probe_error is not None:
            text = f"its GPUs cannot be read: {host.probe_error}"
            fix = "set `gpus: 0` to run without a GPU"
            found.append(Obstacle(_outside(host.probe_hopeless), text, fix, watch=True))
        elif host.gpus is None:
            found.append(Obstacle(Wait.OUTSIDE, "its GPUs have not been read yet", watch=True))
    return max(found, key=lambda obstacle: obstacle.wait) if found else None


def _outside(hopeless: bool) -> Wait:
    return Wait.UNUSABLE if hopeless else Wait.OUTSIDE


def limited_by_cores(host: MachineBooks, shape: Shape) -> bool:
    """Nothing else bounds such trials, so the machine takes one for each core."""
    request = shape.request
    return host.settings.slots is None and not (
        shape.limited or request.cpus or host.gpus_needed(request)
    )


def full(host: MachineBooks, shape: Shape) -> Obstacle | None:
    """Why this run's trials leave no slot or core for one more."""
    slots, cores, cpus = host.settings.slots, host.cores or 1, shape.request.cpus
    if slots is not None and len(host.running) >= slots:
        text = f"it runs {count(len(host.running), 'trial')}, and `slots` is {slots}"
        return Obstacle(Wait.OUR_TRIALS, text, "raise `slots`")
    if cpus and host.booked_cpus and host.booked_cpus + cpus > cores:
        text = f"this run has booked {host.booked_cpus} of its {cores} cores, and needs {cpus} more"
        return Obstacle(Wait.OUR_TRIALS, text, "lower `cpus`")
    if host.gpuless >= cores and limited_by_cores(host, shape):
        text = f"it runs {count(host.gpuless, 'trial')} on {count(cores, 'core')}"
        return Obstacle(Wait.OUR_TRIALS, text, "set `slots` or `concurrency`")
    return None


def own_cap(host: MachineBooks, gpu: Gpu, request: Request) -> int | None:
    """The most trials that this one accepts on a GPU, itself included."""
    if request.alone or gpu.exclusive:
        return 1
    if host.settings.trials_per_gpu is not None:
        return min(host.settings.trials_per_gpu, request.cap or host.settings.trials_per_gpu)
    # Memory can only do the cap's job where the GPU's size is known.
    return request.cap if request.gpu_memory and gpu.memory_total_mib else 1


def gpu_obstacle(
    host: MachineBooks, gpu: Gpu, request: Request, since: float | None
) -> Obstacle | None:
    """The most lasting reason why the trial cannot have this GPU now."""
    total = gpu.memory_total_mib
    if not gpu.is_allowed_on(host.settings):
        return Obstacle(Wait.TOO_SMALL, "not in `gpu_indices`")
    if total and total < (request.gpu_memory or 0):
        return Obstacle(Wait.TOO_SMALL, f"has only {size(total)}")
    if aside := host.aside.get(gpu.uuid):
        return Obstacle(_outside(aside.hopeless), f"set aside: {aside.reason}")
    if gpu.fault:
        return Obstacle(Wait.OUTSIDE, gpu.fault)
    if gpu.busy and gpu.exclusive:
        return Obstacle(Wait.OUTSIDE, f"in use by {gpu.busy}, in exclusive mode", watch=True)
    if gpu.busy and not host.settings.use_active_gpu:
        return Obstacle(Wait.OUTSIDE, f"in use by {gpu.busy}", "set `use_active_gpu: true`", True)
    memory = _short_of_memory(host, gpu, request)
    if memory and memory.wait is Wait.OUTSIDE:
        return memory
    taken = _at_cap(host, gpu, request) or memory
    if taken and taken.wait is Wait.OTHER_RUNS:
        return taken
    if gpu.claimed_since is not None and (since is None or gpu.claimed_since < since):
        return Obstacle(Wait.OTHER_RUNS, "another run has waited longer for it", watch=True)
    return taken


def _at_cap(host: MachineBooks, gpu: Gpu, request: Request) -> Obstacle | None:
    trials = host.trials_on(gpu)
    if not trials:
        return None
    own = own_cap(host, gpu, request)
    caps = [place.cap for place in host.on_gpu.get(gpu.uuid, {}).values()]
    caps += [holder.cap for holder in gpu.holders]
    lowest = min(filter(None, caps), default=None)
    if own is not None and trials >= own:
        if gpu.exclusive:
            return _taken(host, gpu, "it is in exclusive mode")
        if request.alone:
            return _taken(host, gpu, "the trial needs a GPU to itself")
        if own == request.cap:
            return _taken(host, gpu, f"{own} such trials keep it busy")
        return _taken(host, gpu, f"the cap is {own} per GPU", "raise `trials_per_gpu`")
    if lowest is not None and trials >= lowest:
        return _taken(host, gpu, f"a trial there has a cap of {lowest}")
    return None


def _short_of_memory(host: MachineBooks, gpu: Gpu, request: Request) -> Obstacle | None:
    need, total = request.gpu_memory, gpu.memory_total_mib
    if not need or not total:
        return None
    reserved = sum(booking.request.gpu_memory or 0 for booking in host.on_gpu.get(gpu.uuid, ()))
    reserved += sum(holder.memory_mib for holder in gpu.holders)
    free = total - gpu.outside_mib - reserved
    if need <= free:
        return None
    lack, fix = f"{size(max(free, 0))} is free of the {size(need)} needed", "lower `gpu_memory`"
    # With no outsider there, unreserved memory is that of trials, and goes when they do.
    of_trials = host.trials_on(gpu) or gpu.uuid in host.vacated
    if need > total - gpu.outside_mib and (gpu.busy or not of_trials):
        text = f"in use by {gpu.busy}, and {lack}" if gpu.busy else lack
        return Obstacle(Wait.OUTSIDE, text, fix, watch=True)
    return _taken(host, gpu, lack, fix, watch=need <= total - reserved)


def _taken(
    host: MachineBooks, gpu: Gpu, rule: str, fix: str | None = None, watch: bool = False
) -> Obstacle:
    who = [f"{holder.user}'s trial (process {holder.pid})" for holder in gpu.holders[:2]]
    if len(gpu.holders) > 2:
        who.append(f"{len(gpu.holders) - 2} more of other runs")
    if ours := len(host.on_gpu.get(gpu.uuid, ())):
        who.append(f"{count(ours, 'trial')} of this run")
    text = f"held by {', '.join(who) or 'a trial that just ended'}, and {rule}"
    if gpu.holders:
        return Obstacle(Wait.OTHER_RUNS, text, fix, watch=True)
    return Obstacle(Wait.OUR_TRIALS, text, fix, watch, rule if ours else None)
