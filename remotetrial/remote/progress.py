"""Tells how far a transfer is, once it has lasted long enough for someone to wonder."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..model.wording import duration_text, size_text

FIRST_REMARK = 2.0
_LONGEST_PAUSE = 30.0


class Progress:
    def __init__(self, doing: str, total: int, tell: Callable[[str], None] | None) -> None:
        self._doing = doing
        self._total = total
        self._tell = tell
        self._done = 0
        self._began = time.monotonic()
        self._due = FIRST_REMARK

    def add(self, count: int) -> None:
        self._done += count
        spent = time.monotonic() - self._began
        if self._tell and spent >= self._due and 0 < self._done < self._total:
            self._due = spent + min(spent, _LONGEST_PAUSE)
            left = duration_text(spent * (self._total / self._done - 1))
            amount = f"{size_text(self._done)} of {size_text(self._total)}"
            self._tell(f"{self._doing}, {amount}, about {left} left.")
