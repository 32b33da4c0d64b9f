"""Limits the bytes of files that are under way on a link, so that other messages hardly wait."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from typing import TypeVar

from ..runner.wire import CHUNK

T = TypeVar("T")

OVERHEAD = 200  # about what a piece's message costs beside its bytes
_LEAST, _FIRST, _MOST = 32 << 10, 512 << 10, 8 << 20
_DELAY = 0.1  # the seconds by which pieces may hold each other up


class Window:
    """One direction of one link, shared by all its transfers in turn.

    It doubles in each round trip while answers come about as fast as on an idle link, and halves
    while they come later.
    """

    def __init__(self) -> None:
        self._size = _FIRST
        self._used = 0
        self._quickest = math.inf
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @property
    def piece(self) -> int:
        """How many bytes to send at a time."""
        return min(CHUNK, self._size // 4)

    async def admit(self, cost: int, ask: Callable[[], asyncio.Future[T]]) -> asyncio.Future[T]:
        """Calls `ask` once there is room. That stays taken until the answer, which is returned."""
        async with self._turn:
            while self._used >= self._size:
                self._freed.clear()
                await self._freed.wait()
            answer, asked, is_alone = ask(), time.monotonic(), not self._used
            self._used += cost
        answer.add_done_callback(lambda _: self._free(cost, time.monotonic() - asked, is_alone))
        return answer

    def _free(self, cost: int, took: float, was_alone: bool) -> None:
        # With next to nothing of ours ahead of it, a late answer means that the link got slower.
        is_fresh = was_alone or self._size == _LEAST
        self._quickest = took if is_fresh else min(self._quickest, took)
        change = cost if took < self._quickest + _DELAY else -cost // 2
        self._size = max(_LEAST, min(_MOST, self._size + change))
        self._used -= cost
        self._freed.set()
