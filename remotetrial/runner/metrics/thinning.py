"""Keeps a flood of reports from filling the journal, without changing the trial's value."""

from __future__ import annotations

import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..wire import Message

_MOST_METRICS = 1000


class Thinner:
    """Holds one source's final report and, for each metric, the latest, lowest and highest.

    `steps` is how many reports that were not final came before the first one given here.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._count = 0
        self._ranges: dict[str | None, list[float]] = {}
        self._held: dict[tuple[str, str | None], tuple[int, Message]] = {}

    def add(self, report: Message) -> None:
        report.setdefault("step", self._steps)  # the dispatcher can no longer count them
        final = report.get("final", False)
        self._steps += not final
        self._count += 1
        entry, held, value = (self._count, report), self._held, report["value"]
        held["any", None] = entry
        for name, number in value.items() if isinstance(value, dict) else [(None, value)]:
            if name not in self._ranges and len(self._ranges) >= _MOST_METRICS:
                continue
            extremes = self._ranges.setdefault(name, [math.inf, -math.inf])
            held["final" if final else "latest", name] = entry
            if type(number) in (int, float) and math.isfinite(number):
                if number < extremes[0]:
                    extremes[0], held["lowest", name] = number, entry
                if number > extremes[1]:
                    extremes[1], held["highest", name] = number, entry

    def take(self) -> list[Message]:
        """What was worth holding since the last call, in the order in which it came."""
        reports, self._held = dict(self._held.values()), {}
        return [reports[number] for number in sorted(reports)]
