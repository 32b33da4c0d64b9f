"""What the scheduler is told (events) and what it answers (orders).

A *demand* is a wish to start `count` trials of one shape. It names no trial, so a search draws
its parameters only once there is a slot. A *booking* is one started or sent-ahead trial.
"""

from __future__ import annotations

from typing import TypeAlias

import attrs

from ..model.gpus import Gpu
from ..model.machine import Machine


@attrs.frozen(kw_only=True, cache_hash=True)
class Request:
    """What one trial needs on each of its machines."""

    environment: str = ""
    gpus: int | None = None  # None: 1 on a machine with GPUs, else 0
    gpu_memory: int | None = None
    cpus: int | None = None
    nodes: int = 1
    alone: bool = False  # no other trial may share its GPUs
    cap: int | None = None  # the most trials on each of them, if its machine allows that many


@attrs.frozen
class Place:
    """A trial's share of one machine. `cap` is what its leases publish; None is no cap."""

    machine: str
    gpus: tuple[str, ...] = ()  # UUIDs
    cap: int | None = None


# Events


@attrs.frozen
class MachineSet:
    """Adds a machine, which starts out connecting, or changes its settings."""

    machine: str
    settings: Machine


@attrs.frozen
class MachineUp:
    machine: str
    cores: int


@attrs.frozen
class MachineDown:
    """A machine cannot be reached.

    Nothing starts there until `MachineUp`. Its bookings stay; its environments are forgotten.
    `hopeless`: do not wait for it when deciding that a demand can never be met.
    """

    machine: str
    reason: str
    hopeless: bool = False


@attrs.frozen
class MachineRemoved:
    """Forgets a machine. Releasing its bookings afterwards is harmless."""

    machine: str


@attrs.frozen
class Elastic:
    """Up to `machines` more machines of this size can come from `source`. None is unknown.

    `reason` says why they are not here yet or, when `machines` is 0, why they never will be.
    """

    source: str
    machines: int
    gpus: int | None
    cores: int | None
    reason: str


@attrs.frozen
class GpusRead:
    """A machine's GPUs were read. `gpus` is None if the probe failed: unknown, not absent.

    `hopeless`: the probe has never worked there, and keeps failing.
    """

    machine: str
    gpus: tuple[Gpu, ...] | None
    error: str | None = None
    hopeless: bool = False


@attrs.frozen
class Prepared:
    """An environment is ready on a machine or, with `error`, never will be."""

    machine: str
    environment: str
    error: str | None = None


@attrs.frozen
class Unprepared:
    """An environment has to be prepared on a machine again."""

    machine: str
    environment: str


@attrs.frozen
class SetAside:
    """Keeps new trials off a machine, or one of its GPUs. A `reason` of None takes it back."""

    machine: str
    gpu: str | None
    reason: str | None
    hopeless: bool = False


@attrs.frozen
class Limited:
    """Most trials at once: in one group, or in the whole run when `group` is None."""

    group: int | None
    concurrency: int | None


@attrs.frozen
class Withheld:
    """How much of that limit is for trials that machines may be running without our knowing."""

    group: int | None
    count: int


@attrs.frozen(kw_only=True)
class Wanted:
    """Sets how many more trials a demand should start. A `count` of 0 withdraws it."""

    demand: int
    group: int
    request: Request
    count: int = 1
    urgent: bool = False  # a retry: it goes before everything that is not urgent
    prefer: str | None = None  # a machine to take if it fits now
    avoid: frozenset[str] = frozenset()  # machines and GPU UUIDs, unless nothing else ever fits
    only: str | None = None  # the one machine to wait for, unless that can never hold it


@attrs.frozen
class Paced:
    """How many trials to keep queued on a machine for each one of this shape that runs there."""

    machine: str
    request: Request
    depth: int


@attrs.frozen
class Promoted:
    """A sent-ahead trial took over the slot of one that was just `Released`."""

    booking: int
    place: Place


@attrs.frozen
class Began:
    """The machine granted a booking's leases, so this run's wait for other runs is over."""

    booking: int


@attrs.frozen
class Released:
    """A booking's processes are gone, or it never started."""

    booking: int


Event: TypeAlias = (
    MachineSet
    | MachineUp
    | MachineDown
    | MachineRemoved
    | Elastic
    | GpusRead
    | Prepared
    | Unprepared
    | SetAside
    | Limited
    | Withheld
    | Wanted
    | Paced
    | Promoted
    | Began
    | Released
)


# Orders


@attrs.frozen
class Start:
    """Start one trial of a demand. `since` is when this run began to wait for other runs."""

    booking: int
    demand: int
    places: tuple[Place, ...]
    since: float | None = None


@attrs.frozen
class SendAhead:
    """Queue one trial on a machine, to take the slot of the next one of its shape that ends."""

    booking: int
    demand: int
    machine: str


@attrs.frozen
class Recall:
    """Ask for a sent-ahead trial back. It ends in `Released` or, if too late, `Promoted`."""

    booking: int


@attrs.frozen
class Claim:
    """Tell the other runs on a machine that we wait for these GPUs. No GPUs ends the claim."""

    machine: str
    gpus: tuple[str, ...]
    since: float | None
    needs: int = attrs.field(default=1, eq=False)  # how many of them are of use only together


@attrs.frozen
class Watch:
    """Whether a demand waits for something that a new reading of this machine could change."""

    machine: str
    waiting: bool


@attrs.frozen
class Refuse:
    """No machine can ever serve this demand, which is withdrawn.

    `too_large`: the request is at fault. Otherwise no machine could be used.
    """

    demand: int
    reason: str
    too_large: bool


Order: TypeAlias = Start | SendAhead | Recall | Claim | Watch | Refuse
