"""Leaving Slurm alone after a submission that came to nothing, for longer each time."""

from __future__ import annotations

import time

SHORTEST = 30.0
_LONGEST = 300.0


class Setback:
    def __init__(self) -> None:
        self._reason = ""
        self._pause = 0.0
        self._until = 0.0

    @property
    def reason(self) -> str | None:
        """Why nothing may be submitted now."""
        return self._reason if time.monotonic() < self._until else None

    def suffer(self, reason: str) -> None:
        """Several during one pause count as one."""
        if not self.reason:
            self._pause = min(max(SHORTEST, 2 * self._pause), _LONGEST)
            self._until = time.monotonic() + self._pause
        self._reason = reason
