"""All the machines, kept in order of merit for each shape, so that no decision scans them."""

from __future__ import annotations

import bisect
import itertools
from collections import Counter, OrderedDict
from collections.abc import Iterator

from ..model.machine import Machine
from .books import Booking, MachineBooks
from .fit import Fit, check
from .messages import Elastic, MachineDown, Request
from .obstacles import Shape, Wait

# Rankings outlive their demands, or a caller who submits one trial at a time would pay for every
# machine each time. Each one costs a little on every event, so they do not all stay.
_IDLE_RANKINGS = 16


class Ranking:
    """Each machine's verdict on one shape. Only machines that changed are checked again."""

    def __init__(self, shape: Shape, stale: set[str]) -> None:
        self.shape = shape
        self.stale = stale
        self.verdicts: dict[str, Fit] = {}
        self.watched: set[str] = set()
        self.rewatched: set[str] = set()  # joined or left `watched` since someone last cleared it
        self.contested: OrderedDict[str, None] = OrderedDict()
        self._possible: list[tuple[tuple[float, ...], str]] = []

    def __iter__(self) -> Iterator[Fit]:
        """The machines that could ever hold the shape, best first."""
        return (self.verdicts[name] for _, name in self._possible)

    def __len__(self) -> int:
        return len(self._possible)

    def update(self, name: str, verdict: Fit | None) -> None:
        old = self.verdicts.pop(name, None)
        if old and old.wait < Wait.UNUSABLE:
            del self._possible[bisect.bisect_left(self._possible, (old.key, name))]
        if verdict:
            self.verdicts[name] = verdict
            if verdict.wait < Wait.UNUSABLE:
                bisect.insort(self._possible, (verdict.key, name))
        if bool(verdict and verdict.watched()) != (name in self.watched):
            self.watched ^= {name}
            self.rewatched.add(name)
        if verdict and verdict.contested():
            self.contested[name] = None
        else:
            self.contested.pop(name, None)


class RankedMachines:
    """All the machines, with a ranking for each shape of trial in use."""

    def __init__(self) -> None:
        self.hosts: dict[str, MachineBooks] = {}
        self.elastic: dict[str, Elastic] = {}
        self.limits: dict[int | None, int] = {}  # by group; None: the whole run
        self.running: Counter[int | None] = Counter()
        self.withheld: Counter[int | None] = Counter()
        self.since: float | None = None  # when this run began to wait for other runs
        self.touched: set[str] = set()  # changed since trials were last sent ahead
        self._claimed: set[str] = set()  # machines whose verdicts depend on `since`
        self._rankings: OrderedDict[Shape, Ranking] = OrderedDict()
        self._ordinals = itertools.count()

    def set_machine(self, name: str, settings: Machine) -> None:
        if name in self.hosts:
            self.hosts[name].settings = settings
        else:
            down = MachineDown(name, "connecting")
            self.hosts[name] = MachineBooks(name, next(self._ordinals), settings, down)
        self.touch(name)

    def touch(self, name: str) -> None:
        """Must follow every change to a machine."""
        self.touched.add(name)
        for ranking in self._rankings.values():
            ranking.stale.add(name)

    def note_claims(self, host: MachineBooks) -> None:
        if any(gpu.claimed_since is not None for gpu in host.gpus or ()):
            self._claimed.add(host.name)
        else:
            self._claimed.discard(host.name)

    def set_since(self, since: float | None) -> None:
        if since != self.since:
            self.since = since
            self._claimed.intersection_update([n for n in self._claimed if n in self.hosts])
            for name in self._claimed:
                self.touch(name)

    def book(self, booking: Booking) -> None:
        self.running[None] += 1
        self.running[booking.group] += 1
        for place in booking.places:
            if host := self.hosts.get(place.machine):
                host.add(booking, place)
                self.touch(host.name)

    def release(self, booking: Booking) -> None:
        for scope in (None, booking.group):
            self.running[scope] -= 1
            if not self.running[scope]:
                del self.running[scope]
        for place in booking.places:
            host = self.hosts.get(place.machine)
            if host and booking in host.running:
                host.remove(booking)
                self.touch(host.name)

    def headroom(self, scope: int | None) -> float:
        """How many more trials the `concurrency` of one group, or of the run, allows."""
        return self.limits.get(scope, float("inf")) - self.running[scope] - self.withheld[scope]

    def room(self, group: int) -> float:
        return min(self.headroom(None), self.headroom(group))

    def shape(self, group: int, request: Request) -> Shape:
        return Shape(request, None in self.limits or group in self.limits)

    def ranking(self, shape: Shape) -> Ranking:
        ranking = self._rankings.get(shape)
        if ranking is None:
            ranking = self._rankings[shape] = Ranking(shape, set(self.hosts))
        self._rankings.move_to_end(shape)
        if ranking.stale:
            # Sorted, so that equal events give equal orders whatever the hash seed.
            for name in sorted(ranking.stale):
                host = self.hosts.get(name)
                ranking.update(name, check(host, shape, self.since) if host else None)
            ranking.stale.clear()
        return ranking

    def trim(self, in_use: int) -> None:
        while len(self._rankings) > in_use + _IDLE_RANKINGS:
            self._rankings.popitem(last=False)
