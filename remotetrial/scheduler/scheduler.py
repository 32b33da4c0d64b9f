"""The scheduler itself: applies events to the books, and serves the demands in order."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping
from typing import assert_never

from . import explain
from .ahead import Ahead
from .books import Booking, MachineBooks
from .capacity import capacity, capacity_on
from .demands import Demand, Demands
from .fit import check
from .fleet import RankedMachines
from .messages import (
    Began,
    Elastic,
    Event,
    GpusRead,
    Limited,
    MachineDown,
    MachineRemoved,
    MachineSet,
    MachineUp,
    Order,
    Paced,
    Place,
    Prepared,
    Promoted,
    Refuse,
    Released,
    Request,
    SendAhead,
    SetAside,
    Start,
    Unprepared,
    Wanted,
    Withheld,
)
from .obstacles import Shape, Wait, limited_by_cores
from .placement import Keep, View, could_starve
from .signals import Signals, wanted_gpus


class Scheduler:
    """Decides which trial starts where.

    Apply a batch of events, then call `decide` and carry out its orders.
    Events about a machine, demand or booking that is gone are ignored: they may have been on
    their way when it went.
    """

    def __init__(self) -> None:
        self._fleet = RankedMachines()
        self._demands = Demands(self._fleet.limits)
        self._ahead = Ahead(self._fleet)
        self._signals = Signals(self._fleet)
        self._bookings: dict[int, Booking] = {}
        self._numbers = itertools.count()
        self._keep: Keep | None = None
        self._turns: set[int] = set()  # bookings that end our wait for other runs if they begin
        self._explained: dict[Hashable, explain.Explanation] = {}
        self._changed = False

    def apply(self, event: Event) -> None:
        self._note_change()
        match event:
            case Released(number):
                self._release(number)
            case Wanted():
                self._demands.want(event)
            case Began(number):
                if number in self._turns:
                    self._turns.clear()
                    self._fleet.set_since(None)
            case Promoted(number, place):
                if kind := self._ahead.pop(number):
                    self._book(number, Booking(*kind, (place,)))
            case Limited(group, concurrency):
                self._limit(group, concurrency)
            case Withheld(group, count):
                self._fleet.withheld[group] = count
            case Elastic(source):
                self._fleet.elastic[source] = event
            case MachineSet(name, settings):
                self._fleet.set_machine(name, settings)
            case _:
                if host := self._fleet.hosts.get(event.machine):
                    self._update(host, event)
                    self._fleet.touch(host.name)

    def decide(self, now: float) -> list[Order]:
        """Books whatever can start, and returns the orders. `now` is compared between runs."""
        if not self._changed:
            return []
        fleet, orders = self._fleet, list[Order]()
        views = self._serve(orders)
        wanted = wanted_gpus(views, self._keep)
        if wanted and fleet.since is None:
            # Another computer's clock may be ahead of ours, and its claims then yield to this one.
            fleet.set_since(now)
            views = self._serve(orders)
            wanted = wanted_gpus(views, self._keep)
        if not wanted and not self._turns:
            fleet.set_since(None)
        orders += self._ahead.recalls(self._keep)
        orders += self._signals.claims(wanted, self._keep)
        orders += self._signals.watches(views)
        fleet.trim(in_use=self._demands.lines())
        self._explained.clear()
        self._changed = False
        return orders

    def adopt(self, group: int, request: Request, places: tuple[Place, ...]) -> int:
        """Books a trial that is already running, whatever the state of its machines."""
        self._note_change()
        number = next(self._numbers)
        self._book(number, Booking(group, request, places))
        return number

    def why(self, demand: int) -> str:
        """Why a demand waits, for a person. Empty if it does not."""
        return self._explain(demand).text

    def blocked(self, demand: int) -> bool:
        """Whether anything but this run's own trials and settings keeps slots from it."""
        return self._explain(demand).blocked

    def gpu_obstacle(self, machine: str, uuid: str, memory: int | None = None) -> str | None:
        """Why a one-GPU trial that needs `memory` MiB would not get this GPU now."""
        shape = Shape(Request(gpus=1, gpu_memory=memory), limited=False)
        verdict = check(self._fleet.hosts[machine], shape, self._fleet.since, only={uuid})
        if verdict.wait is Wait.NOTHING:
            return None
        obstacles = [each for _, each in (*verdict.gpu_obstacles, *verdict.obstacles())]
        return obstacles[0].text if obstacles else "the machine does not list it"

    def capacity(self, request: Request) -> int:
        """How many such trials the machines now up could hold if nobody else used them.

        The run's `concurrency` bounds the answer. This looks at every machine.
        """
        return capacity(self._fleet, request)

    def capacity_on(self, machine: str, group: int, request: Request) -> int:
        """The same for one machine, and bounded by the group's `concurrency` too."""
        fleet = self._fleet
        limit = min(filter(None, map(fleet.limits.get, (None, group))), default=None)
        return capacity_on(fleet.hosts[machine], fleet.shape(group, request), limit)

    def needs_on(self, machine: str, group: int, request: Request) -> tuple[int, bool]:
        """How many GPUs such a trial takes there, and whether the cores bound their number."""
        host = self._fleet.hosts[machine]
        return host.gpus_needed(request), limited_by_cores(host, self._fleet.shape(group, request))

    @property
    def limits(self) -> Mapping[int | None, int]:
        """Each `concurrency`, by group. Here and below, None is the whole run."""
        return self._fleet.limits

    def running(self, group: int | None) -> int:
        return self._fleet.running[group]

    def running_on(self, machine: str, group: int | None) -> int:
        host = self._fleet.hosts.get(machine)
        return sum(group in (None, each.group) for each in host.running) if host else 0

    def unserved(self) -> dict[int, int]:
        """By group, how many more trials would start if the machines had room."""
        wanted = self._demands.counts().items()
        allowed = {group: int(min(count, self._fleet.room(group))) for group, count in wanted}
        return {group: count for group, count in allowed.items() if count > 0}

    def misfit(self, machine: str, request: Request) -> str | None:
        """Why that machine can never hold such a trial. None if it can, or is not yet known."""
        return explain.misfit(check(self._fleet.hosts[machine], Shape(request, False), None))

    def _note_change(self) -> None:
        self._changed = True
        self._explained.clear()

    def _explain(self, number: int) -> explain.Explanation:
        demand = self._demands.get(number)
        if demand is None:
            return explain.Explanation("", blocked=False)
        key = demand.line, bool(self._keep and self._keep.demand.rank() < demand.rank())
        if key not in self._explained:
            self._explained[key] = explain.why(self._fleet, demand, self._keep)
        return self._explained[key]

    def _update(
        self,
        host: MachineBooks,
        event: MachineUp
        | MachineDown
        | MachineRemoved
        | GpusRead
        | Prepared
        | Unprepared
        | SetAside
        | Paced,
    ) -> None:
        match event:
            case GpusRead(gpus=None):
                host.probe_error = event.error or "the probe failed"
                host.probe_hopeless = event.hopeless
            case GpusRead():
                host.gpus, host.probe_error = event.gpus, None
                host.vacated.clear()
                self._fleet.note_claims(host)
            case MachineUp():
                host.down, host.cores = None, event.cores
            case MachineDown():
                host.down = event
                host.environments.clear()
            case MachineRemoved():
                self._remove(host)
            case Prepared():
                host.environments[event.environment] = event.error
            case Unprepared():
                host.environments.pop(event.environment, None)
            case SetAside(reason=None):
                host.aside.pop(event.gpu, None)
            case SetAside():
                host.aside[event.gpu] = event
            case Paced():
                if event.depth > 0:
                    host.depths[event.request] = event.depth
                else:
                    host.depths.pop(event.request, None)
            case _:
                assert_never(event)

    def _remove(self, host: MachineBooks) -> None:
        del self._fleet.hosts[host.name]
        self._ahead.forget(host.name)
        self._signals.forget(host.name)
        # A trial on several machines holds the others until it is released.
        for number, booking in list(self._bookings.items()):
            if not any(place.machine in self._fleet.hosts for place in booking.places):
                self._release(number)

    def _limit(self, group: int | None, concurrency: int | None) -> None:
        limits = self._fleet.limits
        before = limits.pop(group, None)
        if concurrency is not None:
            limits[group] = concurrency
        if concurrency == before:
            return
        if self._keep and group in (None, self._keep.demand.group):
            self._keep = None
        if None in (before, concurrency):
            self._fleet.touched.update(self._fleet.hosts)
            if group is not None:
                self._demands.regroup(group)

    def _book(self, number: int, booking: Booking) -> None:
        self._bookings[number] = booking
        self._fleet.book(booking)

    def _release(self, number: int) -> None:
        self._turns.discard(number)
        if booking := self._bookings.pop(number, None):
            self._fleet.release(booking)
        else:
            self._ahead.pop(number)

    def _serve(self, orders: list[Order]) -> list[View]:
        """Serves the demands in order. Returns the views of those that only lack a slot."""
        fleet, keep = self._fleet, self._keep
        if keep and not (
            self._demands.get(keep.demand.number) is keep.demand and keep.review(fleet)
        ):
            self._keep = None
        passed: dict[Demand, None] = {}
        while self._serve_one(passed, orders):
            pass
        return [View.of(fleet, each, self._keep) for each in passed if fleet.room(each.group) > 0]

    def _serve_one(self, passed: dict[Demand, None], orders: list[Order]) -> bool:
        heads = self._demands.heads()
        for demand in heads:
            if demand in passed:
                continue
            if explain.hopeless(self._fleet, demand):
                reason, too_large = explain.refusal(self._fleet, demand)
                for refused in self._demands.drop_line(demand):
                    orders.append(Refuse(refused, reason, too_large))
                return True
            if order := self._start(demand) or self._send_ahead(demand, passed):
                orders.append(order)
                self._demands.served(demand)
                if self._keep and self._keep.demand is demand:
                    self._keep = None
                return True
            self._keep_for(demand, heads)
            passed[demand] = None
        return False

    def _start(self, demand: Demand) -> Start | None:
        fleet, keep = self._fleet, self._keep
        if fleet.room(demand.group) <= 0:
            return None
        places = View.of(fleet, demand, keep).places(demand.prefer)
        if not places:
            return None
        number = next(self._numbers)
        self._book(number, Booking(demand.group, demand.request, places))
        # Back-filling is not our turn: it would cost the large trial its place between the runs.
        backfill = keep and keep.contested and keep.demand is not demand
        if fleet.since is not None and any(place.gpus for place in places) and not backfill:
            self._turns.add(number)
        return Start(number, demand.number, places, fleet.since)

    def _send_ahead(self, demand: Demand, earlier: dict[Demand, None]) -> SendAhead | None:
        if demand.prefer or demand.avoid or demand.only:
            return None
        kind, keep = (demand.group, demand.request), self._keep
        shut = keep.parts if keep and keep.demand is not demand else {}
        machine = self._ahead.machine_for(kind, shut)
        if machine is None or any(self._awaits_a_slot(each, demand.group) for each in earlier):
            return None
        number = next(self._numbers)
        self._ahead.add(number, kind, machine)
        return SendAhead(number, demand.number, machine)

    def _awaits_a_slot(self, demand: Demand, group: int) -> bool:
        """Whether the end of a trial of `group` might be what this demand is waiting for."""
        if demand.group != group and self._fleet.headroom(demand.group) <= 0:
            return False
        return bool(View.of(self._fleet, demand, None).best(Wait.OTHER_RUNS))

    def _keep_for(self, demand: Demand, heads: list[Demand]) -> None:
        if self._keep and self._keep.demand.rank() <= demand.rank():
            return
        others = (each.request for each in heads)
        if self._fleet.room(demand.group) > 0 and could_starve(demand.request, others):
            self._keep = Keep.make(self._fleet, demand) or self._keep
