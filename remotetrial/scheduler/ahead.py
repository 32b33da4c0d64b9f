"""Trials queued on a machine, each to take over the slot of one of its kind that ends."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Container
from typing import TypeAlias

import attrs

from .books import Booking, MachineBooks
from .fit import check
from .fleet import RankedMachines
from .messages import Recall, Request
from .obstacles import Wait
from .placement import Keep, View

Kind: TypeAlias = tuple[int, Request]  # a group and a request


@attrs.define(eq=False)
class Queued:
    number: int
    kind: Kind
    machine: str
    recalled: bool = False  # it still counts: the recall may come too late


class Ahead:
    def __init__(self, fleet: RankedMachines) -> None:
        self._fleet = fleet
        self._all: dict[int, Queued] = {}
        self._by_kind: dict[Kind, dict[int, Queued]] = {}
        self._by_machine: dict[str, dict[Kind, list[Queued]]] = {}
        self._open: dict[Kind, OrderedDict[str, None]] = {}  # machines whose queue has room
        self._allowed: dict[str, dict[Kind, int]] = {}  # each queue's length, as last reviewed
        self._recalls: list[Recall] = []

    def machine_for(self, kind: Kind, shut: Container[str]) -> str | None:
        """The machine whose queue has had room the longest."""
        self._review()
        if self._fleet.room(kind[0]) < 0:
            return None
        return next((name for name in self._open.get(kind, ()) if name not in shut), None)

    def add(self, number: int, kind: Kind, machine: str) -> None:
        queued = self._all[number] = Queued(number, kind, machine)
        self._by_kind.setdefault(kind, {})[number] = queued
        queue = self._by_machine[machine][kind]
        queue.append(queued)
        self._open[kind].move_to_end(machine)
        if len(queue) >= self._allowed[machine][kind]:
            self._fleet.touched.add(machine)

    def pop(self, number: int) -> Kind | None:
        queued = self._all.pop(number, None)
        if queued is None:
            return None
        del self._by_kind[queued.kind][number]
        if not self._by_kind[queued.kind]:
            del self._by_kind[queued.kind]
        self._by_machine[queued.machine][queued.kind].remove(queued)
        self._fleet.touched.add(queued.machine)
        return queued.kind

    def forget(self, machine: str) -> None:
        self._allowed.pop(machine, None)
        for queue in self._by_machine.get(machine, {}).values():
            for queued in list(queue):
                self.pop(queued.number)

    def recalls(self, keep: Keep | None) -> list[Recall]:
        """Call this last: a slot that is still free then has no demand left to fill it."""
        self._review()
        held: list[Booking] = []
        for kind, queue in self._by_kind.items():
            if self._fleet.room(kind[0]) < 0:
                self._recall([each for each in queue.values() if self._reachable(each)])
            else:
                self._recall_to_free_slots(kind, keep, held)
        for booking in held:
            self._fleet.release(booking)
        recalls, self._recalls = self._recalls, []
        return recalls

    def _recall_to_free_slots(self, kind: Kind, keep: Keep | None, held: list[Booking]) -> None:
        """Books each free slot for the moment, so that no slot calls back two trials."""
        fleet, (group, request) = self._fleet, kind
        view = View(fleet, fleet.shape(group, request), kept=keep.parts if keep else {})
        if fleet.room(group) <= 0 or not view.places():
            return
        queue = [each for each in self._by_kind[kind].values() if self._reachable(each)]
        for queued in sorted(queue, key=lambda each: (not each.recalled, -each.number)):
            if fleet.room(group) <= 0 or not (places := view.places()):
                return
            held.append(Booking(group, request, places))
            fleet.book(held[-1])
            self._recall([queued])

    def _reachable(self, queued: Queued) -> bool:
        return not self._fleet.hosts[queued.machine].down

    def _recall(self, queue: list[Queued]) -> None:
        for queued in queue:
            if not queued.recalled:
                queued.recalled = True
                self._recalls.append(Recall(queued.number))

    def _review(self) -> None:
        """Works out afresh how long each queue may be, on the machines that changed."""
        for name in sorted(self._fleet.touched):
            host = self._fleet.hosts.get(name)
            lengths = self._allowed[name] = self._lengths(host) if host and host.depths else {}
            queues = self._by_machine.pop(name, {})
            for kind in queues | lengths:
                queue, length = queues.get(kind, []), lengths.get(kind, 0)
                if queue or length:
                    self._by_machine.setdefault(name, {})[kind] = queue
                if host and not host.down:
                    self._recall([each for each in queue if not each.recalled][length:])
                if len(queue) < length:
                    self._open.setdefault(kind, OrderedDict())[name] = None
                elif name in self._open.get(kind, ()):
                    del self._open[kind][name]
                    if not self._open[kind]:
                        del self._open[kind]
        self._fleet.touched.clear()

    def _lengths(self, host: MachineBooks) -> dict[Kind, int]:
        running: dict[Kind, list[Booking]] = {}
        for booking in host.running:
            if booking.request.nodes == 1 and booking.request in host.depths:
                running.setdefault((booking.group, booking.request), []).append(booking)
        return {
            kind: host.depths[kind[1]] * len(bookings)
            for kind, bookings in running.items()
            if self._replaceable(host, bookings)
        }

    def _replaceable(self, host: MachineBooks, bookings: list[Booking]) -> bool:
        """Whether a new trial could start in the slot of whichever of these ends first."""
        shape = self._fleet.shape(bookings[0].group, bookings[0].request)
        for booking in {host.running[each].gpus: each for each in bookings}.values():
            place = host.running[booking]
            host.remove(booking)
            # No `since`: a hand-over never gives up the GPU, so any claim would starve behind it.
            verdict = check(host, shape, None, only=place.gpus)
            host.add(booking, place)
            if verdict.wait is not Wait.NOTHING or len(verdict.gpus) != len(place.gpus):
                return False
        return True
