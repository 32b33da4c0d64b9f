"""Keeps the machines supplied with the thresholds by which they prune when alone."""

from __future__ import annotations

import time

from ...runner.protocol import PruneRule
from ..search import RunningSearch
from .book import Book, Depot

_RULE_AGE = 2.0  # once there are many results, a rule is made at most this often


class Rules:
    def __init__(self, book: Book) -> None:
        self._book = book
        # By group: when its rule was made, how many trials had ended then, and the rule.
        self._latest: dict[int, tuple[float, int, PruneRule | None]] = {}
        # By machine and group: when the rule that it has was made, and the link that carried it.
        self._sent: dict[tuple[Depot, int], object] = {}

    async def send(self, search: RunningSearch) -> None:
        number, ended = search.group.number, search.counts.total()
        at, after, rule = self._latest.get(number, (0.0, -1, None))
        if after != ended and time.monotonic() - at > _RULE_AGE * (ended > 50):
            rule = await search.prune_rule()
            self._latest[number] = time.monotonic(), ended, rule
        for depot in self._book.depots.values() if rule else ():
            mark = self._latest[number][0], depot.link
            if rule and depot.link and depot.terms and self._sent.get((depot, number)) != mark:
                self._sent[depot, number] = mark
                depot.link.send(rule)
