"""Starts the reserve's trials as slots come free, from the dispatcher's leaving until its return.

Nothing starts while there is a link. So whatever the dispatcher withdraws over a link on which
it has made a `sync` has not begun, and never will.
"""

from __future__ import annotations

import math
import os
import time
from collections import Counter

from .placing import Room
from .pruning import Curve, Judge
from .shelf import Shelf, trial_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any

    from ..attempts import Attempt, Attempts
    from ..gpu.collector import Collector
    from ..protocol import Needs, Plan, PruneRule, Slot, Start, Stocktaking, Terms

MOST_FAILURES = 10  # in a row, for a group or on a GPU


class Reserve:
    def __init__(
        self, folder: str, attempts: Attempts, collector: Collector, plans: Mapping[int, Plan]
    ) -> None:
        self.shelf = Shelf(folder)
        self.waits_for_others = False  # the GPUs should be read often
        self._attempts = attempts
        self._collector = collector
        self._plans = plans
        self._terms: Terms | None = None
        self._needs: dict[int, Needs] = {}
        self._urgent: dict[int, Start] = {}  # by trial: orders that were sent ahead, and retries
        self._left_at: float | None = None  # when the dispatcher was last heard, while it is away
        self._since: float | None = None  # when we began to wait for other runs
        self._failures: Counter[Any] = Counter()  # in a row, by group and by a GPU's UUID
        self._judges: dict[int, Judge] = {}
        self._curves: dict[str, Curve] = {}

    # What the dispatcher says

    def set_terms(self, terms: Terms) -> None:
        self._terms = terms
        self._needs = {needs["group"]: needs for needs in terms["groups"]}
        self.shelf.keep_groups(self._needs)
        self._judges = {n: judge for n, judge in self._judges.items() if n in self._needs}

    def set_rule(self, rule: PruneRule) -> None:
        self._judges[rule["group"]] = Judge(rule)

    def keep(self, keys: Iterable[str]) -> None:
        """At a `sync`. The dispatcher itself takes care of urgent trials again."""
        self.shelf.drop(set(self.shelf.trials()).difference(map(trial_of, keys)))
        self._urgent.clear()

    def take_stock(self) -> Stocktaking:
        has_given_up = max(self._failures.values(), default=0) >= MOST_FAILURES
        self._failures.clear()
        return {"trials": self.shelf.trials(), "failures": MOST_FAILURES * has_given_up}

    # Being alone

    def leave(self, heard: float, sent_ahead: Iterable[Start]) -> None:
        self._left_at = heard
        self._urgent.update((trial_of(order["key"]), order) for order in sent_ahead)

    def rejoin(self) -> None:
        self._left_at = self._since = None
        self.waits_for_others = False
        self._curves.clear()
        self._collector.claim([], None)

    @property
    def has_work(self) -> bool:
        return not self._is_over() and any(self._candidates())

    def could_start(self) -> bool:
        return self._next(self._room()) is not None

    def fill(self) -> None:
        """Starts whatever fits now."""
        if self._left_at is None:
            return
        while True:
            room = self._room()
            if self._is_over() or (found := self._next(room)) is None:
                break
            order, slot = found
            if not self._attempts.start_by_itself({**order, "slot": slot, "signal": _signal()}):
                break
            self.shelf.drop([trial_of(order["key"])])
            self._urgent.pop(trial_of(order["key"]), None)
            self._since = None if slot["gpus"] else self._since
        wanted = room.wanted if room else []
        self._since = (self._since or time.time()) if wanted else None
        self._collector.claim(wanted, self._since, room.needed if room else 1)
        self.waits_for_others = bool(room and room.waits_for_others)

    def _is_over(self) -> bool:
        if self._terms is None or self._left_at is None:
            return True
        return time.monotonic() - self._left_at >= self._terms["seconds"]

    def _candidates(self) -> Iterator[tuple[Start, Needs]]:
        """The orders that could be next, the most pressing first."""
        firsts = (self.shelf.get(n) for n, group in sorted(self.shelf.firsts()) if self._may(group))
        for orders in (list(self._urgent.values()), firsts):
            for order in orders:
                if self._may(group := order["work"]["group"]):
                    needs, is_new = self._needs[group], order["key"].endswith(".1")
                    if not is_new or time.time() < (needs["until"] or math.inf):
                        yield order, needs

    def _may(self, group: int) -> bool:
        if self._terms is None or group not in self._needs or group not in self._plans:
            return False
        has_share = 0 not in (self._terms["share"], self._needs[group]["share"])
        return has_share and self._failures[group] < MOST_FAILURES

    def _room(self) -> Room | None:
        if self._terms is None:
            return None
        running = [
            (each.state, self._needs.get(each.group)) for each in self._attempts.running.values()
        ]
        barred = {name for name, count in self._failures.items() if count >= MOST_FAILURES}
        return Room(self._terms, self._collector.gpus(), running, barred, self._since)

    def _next(self, room: Room | None) -> tuple[Start, Slot] | None:
        for order, needs in self._candidates() if room else ():
            if room and (slot := room.slot(needs, alone=order["lane"].endswith("!"))):
                return order, slot
        return None

    # What trials do meanwhile

    def hear(self, attempt: Attempt) -> None:
        """It has reported, or ended."""
        if self._left_at is None:
            return
        self._prune(attempt)
        if "outcome" not in attempt.state:
            return
        self._curves.pop(attempt.key, None)
        outcome, order = attempt.state["outcome"], attempt.order
        stopped = outcome.get("stopped")
        plan, needs = self._plans.get(attempt.group), self._needs.get(attempt.group)
        is_late = stopped == "timeout" and not (plan and plan["compat"])  # NNI calls that pruned
        has_failed = is_late or (not stopped and outcome["code"] != 0)
        lacks_value = "files" in outcome and needs is not None and needs["needs_value"]
        # The dispatcher has other plans for one that was lost or ran out of shared memory.
        is_special = outcome.get("lost") or (outcome.get("gpu_oom") and outcome.get("shared"))
        if has_failed and order and order["retries"] and not is_special:
            trial, _, number = order["key"].partition(".")
            key, left = f"{trial}.{int(number) + 1}", order["retries"] - 1
            self._urgent[int(trial)] = {**order, "key": key, "retries": left, "is_guess": False}
        else:
            for name in (attempt.group, *attempt.state.get("gpus", ())):
                self._failures[name] = self._failures[name] + 1 if has_failed or lacks_value else 0
        self.fill()

    def _prune(self, attempt: Attempt) -> None:
        judge, plan = self._judges.get(attempt.group), self._plans.get(attempt.group)
        if not (judge and plan):
            return
        if attempt.key not in self._curves:
            self._curves[attempt.key] = Curve(attempt.files + ".reports", plan, judge.rule["sign"])
        curve, outcome = self._curves[attempt.key], attempt.state.get("outcome")
        for step in curve.grow():
            if not outcome and judge.is_weak(curve):
                self._attempts.prune(attempt, step)
        if outcome and outcome["code"] == 0 and "stopped" not in outcome:
            judge.learn(curve)


def _signal() -> str:
    return os.urandom(12).hex()
