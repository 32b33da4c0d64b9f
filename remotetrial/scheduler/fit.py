"""The one check of a trial against a machine. Placing, explaining and refusing all read it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import attrs

from ..model.gpus import Gpu
from .books import MachineBooks
from .messages import Place, Request
from .obstacles import (
    Obstacle,
    Shape,
    Wait,
    count,
    full,
    gpu_obstacle,
    limited_by_cores,
    own_cap,
    too_small,
    unavailable,
)

KEPT = Obstacle(Wait.OUR_TRIALS, "kept for an earlier, larger trial")
AVOIDED = Obstacle(Wait.UNUSABLE, "avoided, since the trial failed there")


@attrs.frozen
class Kept:
    """The part of a machine that is being emptied for an earlier trial of this shape."""

    shape: Shape
    gpus: frozenset[str]


@attrs.frozen
class Fit:
    """Whether a trial fits a machine, and what is in its way.

    `gpus` are those the trial gets now or, if it only waits for trials, would get then.
    """

    host: MachineBooks
    wait: Wait
    gpus: Sequence[Gpu]
    machine_obstacle: Obstacle | None
    gpu_obstacles: Sequence[tuple[Gpu, Obstacle]]
    key: tuple[float, ...]  # the best machine has the lowest; the last item is its ordinal

    def obstacles(self) -> Sequence[tuple[Gpu | None, Obstacle]]:
        """Those that matter: a busy GPU keeps nothing from us on a machine with no free slot."""
        machine = self.machine_obstacle
        if machine and machine.wait >= self.wait:
            return [(None, machine)]
        if self.wait is Wait.NOTHING:
            return []
        never = self.wait >= Wait.UNUSABLE
        return [each for each in self.gpu_obstacles if (each[1].wait >= Wait.UNUSABLE) == never]

    def watched(self) -> bool:
        """Whether a new reading could give the trial a slot here."""
        if self.host.down or self.wait >= Wait.UNUSABLE:
            return False
        return any(obstacle.watch for _, obstacle in self.obstacles())

    def contested(self) -> list[str]:
        """The GPUs that other runs hold or want, and that would each let a one-GPU trial start."""
        if self.machine_obstacle or not Wait.NOTHING < self.wait <= Wait.OTHER_RUNS:
            return []
        return [
            gpu.uuid
            for gpu, obstacle in self.gpu_obstacles
            if obstacle.wait <= Wait.OTHER_RUNS and obstacle is not KEPT and has_rivals(gpu)
        ]

    def place(self, request: Request) -> Place:
        # One cap is published for all its GPUs. A stricter GPU enforces its own on everyone.
        caps = [own_cap(self.host, gpu, request) for gpu in self.gpus]
        cap = None if None in caps else max(filter(None, caps), default=None)
        return Place(self.host.name, tuple(gpu.uuid for gpu in self.gpus), cap)


def has_rivals(gpu: Gpu) -> bool:
    return bool(gpu.holders) or gpu.claimed_since is not None


def check(
    host: MachineBooks,
    shape: Shape,
    since: float | None,
    *,
    avoid: Collection[str] = (),
    kept: Kept | None = None,
    only: Collection[str] | None = None,
) -> Fit:
    """What a trial of this shape waits for on this machine. `only` restricts it to those GPUs."""
    request = shape.request
    machine = (
        too_small(host, request)
        or (AVOIDED if host.name in avoid else None)
        or unavailable(host, request)
        or full(host, shape)
        or (KEPT if kept and _crowds_out(host, request, kept) else None)
    )
    wait = machine.wait if machine else Wait.NOTHING
    need = host.gpus_needed(request)
    if not need or not host.gpus:
        return Fit(host, wait, (), machine, (), _key(host, request, wait, ()))

    gpus = [gpu for gpu in host.gpus if only is None or gpu.uuid in only]
    barred: dict[str, Obstacle] = {}
    for gpu in gpus:
        obstacle = gpu_obstacle(host, gpu, request, since)
        if gpu.uuid in avoid:
            obstacle = AVOIDED
        elif kept and gpu.uuid in kept.gpus and not (obstacle and obstacle.wait >= Wait.OUTSIDE):
            obstacle = KEPT
        if obstacle:
            barred[gpu.uuid] = obstacle
    gpu_wait, chosen = _soonest(host, request, gpus, barred, kept)
    if gpu_wait and host.settings.leave_free:
        barred |= _left_free(host, [gpu for gpu in gpus if gpu.uuid not in barred], need, kept)
    wait = max(wait, gpu_wait)
    obstacles = [(gpu, barred[gpu.uuid]) for gpu in gpus if gpu.uuid in barred]
    return Fit(host, wait, chosen, machine, obstacles, _key(host, request, wait, chosen))


def _crowds_out(host: MachineBooks, request: Request, kept: Kept) -> bool:
    """Whether the kept-for trial would lack a slot or cores once its GPUs are empty."""
    staying = [each for each, place in host.running.items() if kept.gpus.isdisjoint(place.gpus)]
    slots, cores, cpus = host.settings.slots, host.cores or 1, kept.shape.request.cpus
    if slots is not None and len(staying) + 2 > slots:
        return True
    if cpus and request.cpus:
        return sum(each.request.cpus or 0 for each in staying) + request.cpus + cpus > cores
    if host.gpus_needed(request):
        return False
    return limited_by_cores(host, kept.shape) and host.gpuless + 2 > cores


def _soonest(
    host: MachineBooks,
    request: Request,
    gpus: list[Gpu],
    barred: dict[str, Obstacle],
    kept: Kept | None,
) -> tuple[Wait, Sequence[Gpu]]:
    """The least that must go away for the trial to have its GPUs, and which they are then."""
    need = host.gpus_needed(request)
    for wait in Wait:
        usable = [gpu for gpu in gpus if gpu.uuid not in barred or barred[gpu.uuid].wait <= wait]
        if len(usable) < need:
            continue
        if wait >= Wait.OUTSIDE:
            return wait, ()
        idle = _idle(host, wait, kept) if host.settings.leave_free else set()
        spare = len(idle) - host.settings.leave_free
        if spare < 0 and kept and kept.gpus:
            continue  # doubling up would keep busy a GPU that must fall idle for the kept-for trial
        usable.sort(key=lambda gpu: (gpu.uuid in barred, *_cost(host, request, [gpu])))
        if chosen := _choose(host, request, usable, idle, spare):
            return wait, chosen
    return Wait.TOO_SMALL, ()


def _idle(host: MachineBooks, gone: Wait, kept: Kept | None) -> set[str]:
    """The GPUs that other people would find idle if everything up to `gone` were gone."""
    return {
        gpu.uuid
        for gpu in host.gpus or ()
        if not (gpu.busy or gpu.fault or (kept and gpu.uuid in kept.gpus))
        and (gone >= Wait.OUR_TRIALS or gpu.uuid not in host.on_gpu)
        and (gone >= Wait.OTHER_RUNS or not gpu.holders)
    }


def _left_free(
    host: MachineBooks, free: list[Gpu], need: int, kept: Kept | None
) -> dict[str, Obstacle]:
    """Says why the GPUs that nothing else bars are not taken."""
    if len(free) < need:
        return {}
    return dict.fromkeys((gpu.uuid for gpu in free), KEPT if kept and kept.gpus else _leave(host))


def _leave(host: MachineBooks) -> Obstacle:
    text = f"`leave_free` keeps {count(host.settings.leave_free, 'idle GPU')} for other people"
    others = any(gpu.busy or gpu.holders for gpu in host.gpus or ())
    return Obstacle(Wait.OUTSIDE, text, "lower `leave_free`", watch=others, chosen=not others)


def _choose(
    host: MachineBooks, request: Request, best_first: list[Gpu], idle: set[str], spare: int
) -> Sequence[Gpu]:
    """The best set with at most `spare` of the `idle` GPUs, of one model if there is such a set."""
    need = host.gpus_needed(request)
    pools = [best_first]
    if need > 1:
        for model in dict.fromkeys(gpu.name for gpu in best_first):
            pools.append([gpu for gpu in best_first if gpu.name == model and not gpu.mig])
    sets = []
    for pool in pools:
        too_many = [gpu.uuid for gpu in pool if gpu.uuid in idle][max(spare, 0) :]
        chosen = [gpu for gpu in pool if gpu.uuid not in too_many][:need]
        if len(chosen) == need:
            sets.append(sorted(chosen, key=lambda gpu: gpu.index))
    return min(sets, key=lambda gpus: _cost(host, request, gpus), default=())


def _cost(host: MachineBooks, request: Request, gpus: Sequence[Gpu]) -> tuple[int, int, int, int]:
    """Lower is better: one model, then least company, then no outsider, then the smallest."""
    # MIG instances cannot talk to each other, so several are as poor a set as mixed models.
    mixed = len(gpus) > 1 and any(gpu.mig or gpu.name != gpus[0].name for gpu in gpus)
    trials = outsiders = memory = 0
    for gpu in gpus:
        trials += host.trials_on(gpu)
        outsiders += bool(gpu.busy)
        memory += gpu.memory_total_mib or 0
    return mixed, trials + outsiders, outsiders, memory if request.gpu_memory else 0


def _key(
    host: MachineBooks, request: Request, wait: Wait, gpus: Sequence[Gpu]
) -> tuple[float, ...]:
    # Our trials and other runs' end alike, so the cost alone says which machine empties first.
    tier = Wait.OUR_TRIALS if wait is Wait.OTHER_RUNS else wait
    load = len(host.running) / (host.cores or 1)
    return tier, not gpus, *_cost(host, request, gpus), load, host.ordinal
