"""A scheduler with shorthand for the events that most tests send."""

import itertools

from remotetrial.model.gpus import Gpu
from remotetrial.model.machine import Machine
from remotetrial.scheduler import (
    GpusRead,
    MachineSet,
    MachineUp,
    Released,
    Request,
    Scheduler,
    Start,
    Wanted,
)

GB = 1024
BOB = "bob's process 4242 (python)"


def gpus(machine, described):
    """A count, or one dict of fields for each GPU. UUIDs are `a0`, `a1`... on machine `a`."""
    fields = [{}] * described if isinstance(described, int) else described
    return tuple(
        Gpu(**{"index": index, "uuid": f"{machine}{index}", "memory_total_mib": 24 * GB, **each})
        for index, each in enumerate(fields)
    )


def only(kind, orders):
    return [order for order in orders if isinstance(order, kind)]


def where(orders):
    """For each start, its GPUs joined by `+`, or its machines where it has no GPU."""
    return [
        "+".join("+".join(place.gpus) or place.machine for place in start.places)
        for start in only(Start, orders)
    ]


def served(orders):
    return [start.demand for start in only(Start, orders)]


class Rig(Scheduler):
    def __init__(self):
        super().__init__()
        self.clock = itertools.count(100)
        self.running = {}

    def machine(self, name, described=0, cores=8, **settings):
        self.apply(MachineSet(name, Machine(name, **settings)))
        self.apply(MachineUp(name, cores))
        if described is not None:
            self.apply(GpusRead(name, gpus(name, described)))

    def send(self, *events):
        for event in events:
            self.apply(event)
            if isinstance(event, Released):
                self.running.pop(event.booking, None)
        orders = self.decide(next(self.clock))
        self.running |= {start.booking: start for start in only(Start, orders)}
        return orders

    def read(self, name, described):
        return self.send(GpusRead(name, gpus(name, described)))

    def want(self, demand, count=1, *, group=0, urgent=False, prefer=None, avoid=(), **request):
        only = request.pop("only", None)
        return self.send(
            Wanted(
                demand=demand,
                group=group,
                request=Request(**request),
                count=count,
                urgent=urgent,
                prefer=prefer,
                only=only,
                avoid=frozenset(avoid),
            )
        )

    def end(self, on=None):
        """Ends the oldest trial, or the oldest on that GPU or machine."""
        start = next(
            start
            for start in self.running.values()
            if on is None or any(on in (place.machine, *place.gpus) for place in start.places)
        )
        return self.send(Released(start.booking))
