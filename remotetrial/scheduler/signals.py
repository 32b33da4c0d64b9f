"""What the machines are told while demands wait: which GPUs we claim, and where to look often."""

from __future__ import annotations

import itertools

from .fleet import RankedMachines, Ranking
from .messages import Claim, Watch
from .placement import Keep, View, is_wide

# Every claim is renewed each time this run gets its turn, so their number must not grow with the
# fleet. Each machine that is won makes room for a claim on the next.
_CLAIMED_MACHINES = 8


def wanted_gpus(views: list[View], keep: Keep | None) -> dict[str, set[str]]:
    """By machine, the GPUs that other runs should leave to us."""
    wanted: dict[str, set[str]] = {}
    if keep and keep.contested:
        wanted = {name: set(kept.gpus) for name, kept in keep.parts.items() if kept.gpus}
    for view in views:
        # A wide trial claims only what is kept for it, or our own trials would take what it won.
        if not is_wide(view.shape.request):
            ranking = view.fleet.ranking(view.shape)
            verdicts = (view.narrow(ranking.verdicts[name]) for name in ranking.contested)
            useful = (verdict for verdict in verdicts if verdict.contested())
            for verdict in itertools.islice(useful, _CLAIMED_MACHINES):
                wanted.setdefault(verdict.host.name, set()).update(verdict.contested())
    return wanted


class Signals:
    """Remembers what each machine was last told, to tell it only of changes."""

    def __init__(self, fleet: RankedMachines) -> None:
        self._fleet = fleet
        self._claims: dict[str, Claim] = {}
        self._watched: set[str] = set()
        self._rankings: set[Ranking] = set()

    def forget(self, machine: str) -> None:
        self._claims.pop(machine, None)
        self._watched.discard(machine)
        for ranking in self._rankings:
            ranking.rewatched.add(machine)

    def claims(self, wanted: dict[str, set[str]], keep: Keep | None) -> list[Claim]:
        since, wide = self._fleet.since, keep.parts if keep and keep.contested else {}
        needs = {name: len(part.gpus) for name, part in wide.items() if part.gpus}
        claims = {
            name: Claim(name, tuple(sorted(gpus)), since, needs.get(name, 1))
            for name, gpus in wanted.items()
        }
        orders = [Claim(name, (), None) for name in self._claims if name not in claims]
        orders += [claim for name, claim in claims.items() if claim != self._claims.get(name)]
        self._claims = claims
        return orders

    def watches(self, views: list[View]) -> list[Watch]:
        rankings = {self._fleet.ranking(view.shape) for view in views}
        doubtful: set[str] = set()
        for ranking in rankings ^ self._rankings:
            doubtful |= ranking.watched
        for ranking in rankings | self._rankings:
            doubtful |= ranking.rewatched
            ranking.rewatched.clear()
        self._rankings = rankings
        orders = []
        for name in sorted(doubtful):
            waiting = any(name in ranking.watched for ranking in rankings)
            if waiting != (name in self._watched):
                self._watched ^= {name}
                orders.append(Watch(name, waiting))
        return orders
