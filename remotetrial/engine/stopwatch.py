"""How long a search has run, which is what `duration` limits."""

from __future__ import annotations

import time

_SHORTEST_SLEEP = 5.0  # a smaller step of the wall clock is taken for a correction of it


class Stopwatch:
    """It stands still while this computer sleeps."""

    def __init__(self, elapsed: float) -> None:
        self._began = time.monotonic() - elapsed
        self._clocks = time.time(), time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def add(self, seconds: float) -> None:
        self._began -= max(0.0, seconds)

    def slept(self) -> float:
        """For how many seconds this computer has slept since the last call."""
        (wall, steady), self._clocks = self._clocks, (time.time(), time.monotonic())
        gap = self._clocks[0] - wall - (self._clocks[1] - steady)
        return gap if gap > _SHORTEST_SLEEP else 0.0
