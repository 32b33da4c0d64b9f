"""Prunes trials here, by the results that the dispatcher last knew and by this machine's own.

Tests hold its verdicts to those of Optuna's pruners and of `search/pruners.py`.
"""

from __future__ import annotations

import bisect
import itertools
import json
import math

from ..metrics.choosing import Chooser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..protocol import Entry, Plan, PruneRule

_MOST_OWN = 200_000  # values of this machine's own trials that are remembered


class Curve:
    """One attempt's losses by step, as they are read from its `reports` file. Lower is better."""

    def __init__(self, path: str, plan: Plan, sign: int) -> None:
        self.losses: dict[int, float] = {}
        self.best = math.inf
        self.step = self.step_before = -1  # the highest two
        self._path, self._offset, self._sign, self._plan = path, 0, sign, plan
        self._chooser = self._new_chooser()

    def _new_chooser(self) -> Chooser:
        goal = "minimize" if self._sign > 0 else "maximize"
        return Chooser(goal, self._plan["summary"], self._plan["metric"])

    @property
    def has_value(self) -> bool:
        chosen = self._chooser.chosen()
        return chosen is not None and math.isfinite(chosen.number)

    def grow(self) -> Iterator[int]:
        """Takes in what is new, and yields after each report that counts."""
        for entry in self._entries():
            if "restart" in entry:
                self._chooser = self._new_chooser()
            elif "value" in entry:
                counted = self._chooser.take(entry)
                if counted and math.isfinite(counted.number) and not entry.get("final"):
                    self.add(counted.step, counted.number)
                    yield counted.step

    def add(self, step: int, value: float) -> None:
        self.losses[step] = self._sign * value
        self.best = min(self.best, self.losses[step])
        self.step_before, self.step = sorted({self.step_before, self.step, step, -1, -2})[-2:]

    def _entries(self) -> Iterator[Entry]:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                for line in file:
                    if line.endswith(b"\n"):
                        self._offset += len(line)
                        yield json.loads(line)
        except (OSError, ValueError):  # a full disk can tear a line
            return


class Judge:
    """One group's pruner."""

    def __init__(self, rule: PruneRule) -> None:
        self.rule = rule
        self._finished = rule["finished"]
        self._known = {step: (count, losses) for step, count, losses in rule["known"]}
        self._own: dict[int, list[float]] = {}
        self._room = _MOST_OWN

    def learn(self, curve: Curve) -> None:
        """From a trial that has succeeded."""
        pairs = list(curve.losses.items())
        if self.rule["kind"] == "medianstop":
            totals = enumerate(itertools.accumulate(curve.losses.values()), 1)
            pairs = [(count, total / count) for count, total in totals]
        elif not curve.has_value:
            return
        self._finished += 1
        self._room -= len(pairs)
        for step, loss in pairs if self._room >= 0 else ():
            bisect.insort(self._own.setdefault(step, []), loss)

    def is_weak(self, curve: Curve) -> bool:
        rule, step = self.rule, curve.step
        if rule["spares_step_0"] and step == 0:
            return False
        if rule["kind"] == "medianstop":
            count = len(curve.losses)
            means = self._losses_at(count) if count >= rule["warmup"] else []
            return bool(means) and curve.best > means[len(means) // 2]
        latest_check = step - (step - rule["warmup"]) % rule["interval"]
        if step < rule["warmup"] or curve.step_before >= latest_check:
            return False
        if rule["kind"] == "threshold":
            value, lower, upper = curve.losses[step] * rule["sign"], rule["lower"], rule["upper"]
            return (lower is not None and value < lower) or (upper is not None and value > upper)
        losses = self._losses_at(step)
        if self._finished < rule["startup"] or len(losses) < rule["least"]:
            return False
        return curve.best > _between(losses, rule["percentile"] / 100)

    def _losses_at(self, step: int) -> list[float]:
        """Sorted. The dispatcher sends a long list as a few evenly spaced ones of its values."""
        count, known = self._known.get(step, (0, []))
        if count > len(known):
            known = [_between(known, at / (count - 1)) for at in range(count)]
        return sorted([*known, *self._own.get(step, ())])


def _between(values: list[float], share: float) -> float:
    whole, part = divmod(share * (len(values) - 1), 1)
    low = values[int(whole)]
    return low + part * (values[int(whole) + 1] - low) if part else low
