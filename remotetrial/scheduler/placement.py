"""Finds the best machines for a demand, and keeps some for a large one that must wait."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import attrs

from .books import fewest_gpus, may_use_gpus
from .demands import Demand
from .fit import Fit, Kept, check, has_rivals
from .fleet import RankedMachines
from .messages import Place, Request
from .obstacles import Shape, Wait


@attrs.define
class Keep:
    """What later demands leave alone until this one starts.

    It does not move while it can still work, since each move would start the emptying afresh.
    """

    demand: Demand
    parts: dict[str, Kept]
    contested: bool = False  # another run has held or wanted one of its GPUs

    @classmethod
    def make(cls, fleet: RankedMachines, demand: Demand) -> Keep | None:
        """None where outsiders are in the way: they may never leave, so nothing is left idle."""
        view = View.of(fleet, demand, None)
        parts = {
            verdict.host.name: Kept(view.shape, frozenset(gpu.uuid for gpu in verdict.gpus))
            for verdict in view.best(Wait.OTHER_RUNS)
        }
        keep = cls(demand, parts)
        return keep if parts and keep.review(fleet) else None

    def review(self, fleet: RankedMachines) -> bool:
        """Whether it is still only trials that stand in the way."""
        for name, kept in self.parts.items():
            host = fleet.hosts.get(name)
            if host is None:
                return False
            verdict = check(host, kept.shape, fleet.since, only=kept.gpus)
            if verdict.wait > Wait.OTHER_RUNS or len(verdict.gpus) != len(kept.gpus):
                return False
            self.contested |= any(map(has_rivals, verdict.gpus))
        return True


def is_wide(request: Request) -> bool:
    """Whether it needs several GPUs or machines to be free at the same moment."""
    return fewest_gpus(request) > 1 or request.nodes > 1


def could_starve(request: Request, others: Iterable[Request]) -> bool:
    """Whether others could take, piece by piece, the room that this request needs at once."""
    return is_wide(request) or any(_outweighs(request, other) for other in others)


def _outweighs(request: Request, other: Request) -> bool:
    if other.cpus and other.cpus < (request.cpus or 0):
        return True
    if not (may_use_gpus(request) and may_use_gpus(other)) or other.alone:
        return False
    if request.alone:
        return True
    # Trials that are packed by memory may be more to a GPU than a plain trial's cap allows.
    return other.gpu_memory is not None and other.gpu_memory < (request.gpu_memory or float("inf"))


@attrs.frozen
class View:
    """The machines as one demand sees them: less what it avoids, and what is kept from it."""

    fleet: RankedMachines
    shape: Shape
    avoid: frozenset[str] = frozenset()
    kept: dict[str, Kept] = attrs.field(factory=dict)
    only: str | None = None

    @classmethod
    def of(cls, fleet: RankedMachines, demand: Demand, keep: Keep | None) -> View:
        shape = fleet.shape(demand.group, demand.request)
        avoid = demand.avoid
        if avoid and not cls(fleet, shape, avoid).possible():
            avoid = frozenset()
        only = demand.only
        if only and not cls(fleet, shape, avoid, only=only).possible():
            only = None
        later = keep and keep.demand.rank() < demand.rank()
        return cls(fleet, shape, avoid, keep.parts if keep and later else {}, only)

    def narrow(self, verdict: Fit) -> Fit:
        host, avoid = verdict.host, self.avoid
        if self.only not in (None, host.name):
            avoid = frozenset([host.name])
        avoided = avoid and (host.name in avoid or any(g.uuid in avoid for g in host.gpus or ()))
        if not avoided and host.name not in self.kept:
            return verdict
        kept = self.kept.get(host.name)
        return check(host, self.shape, self.fleet.since, avoid=avoid, kept=kept)

    def possible(self) -> bool:
        nodes = self.shape.request.nodes
        verdicts = map(self.narrow, self.fleet.ranking(self.shape))
        usable = (verdict for verdict in verdicts if verdict.wait < Wait.UNUSABLE)
        return len(list(itertools.islice(usable, nodes))) == nodes

    def best(self, worst: Wait, prefer: str | None = None) -> list[Fit]:
        """One machine for each node, none waiting for more than `worst`; or none at all."""
        ranking, nodes = self.fleet.ranking(self.shape), self.shape.request.nodes
        found: dict[str, Fit] = {}
        if prefer in ranking.verdicts:
            found[prefer] = self.narrow(ranking.verdicts[prefer])
        unchanged = 0
        for verdict in ranking:
            # Narrowing never improves a machine, so enough unchanged ones end the search.
            if verdict.wait > worst or unchanged == nodes:
                break
            found[verdict.host.name] = narrowed = self.narrow(verdict)
            unchanged += narrowed is verdict
        good = [verdict for verdict in found.values() if verdict.wait <= worst]
        good.sort(key=lambda verdict: (verdict.host.name != prefer, verdict.key))
        return good[:nodes] if len(good) >= nodes else []

    def places(self, prefer: str | None = None) -> tuple[Place, ...]:
        """Where the trial can start now, if anywhere."""
        return tuple(each.place(self.shape.request) for each in self.best(Wait.NOTHING, prefer))
