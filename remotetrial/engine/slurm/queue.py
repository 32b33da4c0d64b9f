"""Asks Slurm about all of a run's jobs at once, and less often while nothing changes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from . import commands
from .commands import Listing
from .login import Login

SHORTEST = 1.0
_LONGEST_WHILE_WAITING = 20.0  # well within the time for which a new runner waits for us
_LONGEST = 120.0  # a job's end also shows at once, as the end of its link
_GROWTH = 0.25  # of the time since something last happened


class Queue:
    """Runs `squeue`, and says when to run it next."""

    def __init__(self, login: Login, prefix: str, wake: Callable[[], None]) -> None:
        self.complaint: str | None = None
        self._login = login
        self._prefix = prefix
        self._wake = wake
        self._asked_at = -_LONGEST
        self._stirred_at = time.monotonic()
        self._waiters: list[asyncio.Future[None]] = []

    def stir(self) -> None:
        """Something happened, so more may follow soon."""
        self._stirred_at = time.monotonic()

    def due_in(self, *, waiting: bool) -> float:
        pause = (self._asked_at - self._stirred_at) * _GROWTH
        longest = _LONGEST_WHILE_WAITING if waiting or self._waiters else _LONGEST
        return self._asked_at + min(max(SHORTEST, pause), longest) - time.monotonic()

    def next_answer(self) -> asyncio.Future[None]:
        """Done once a question that is yet to be asked has been answered, or has failed."""
        self._waiters.append(future := asyncio.get_running_loop().create_future())
        self._wake()
        return future

    async def ask(self) -> dict[str, Listing] | None:
        """None if Slurm does not answer: the jobs are then unknown, not gone."""
        waiters, self._waiters = self._waiters, []
        try:
            answer = await self._login.run(commands.SQUEUE)
        finally:
            self._asked_at = time.monotonic()
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        self.complaint = answer.complaint and f"Slurm does not answer: {answer.complaint}"
        return None if self.complaint else commands.read_queue(answer.output, self._prefix)


SHORTEST_BACKOFF = 30.0
_LONGEST_BACKOFF = 300.0


class Backoff:
    """A pause in submitting after a submission that came to nothing, longer each time."""

    def __init__(self) -> None:
        self._reason = ""
        self._pause = 0.0
        self._until = 0.0

    @property
    def reason(self) -> str | None:
        """Why nothing may be submitted now."""
        return self._reason if time.monotonic() < self._until else None

    def begin(self, reason: str) -> None:
        """Several during one pause count as one."""
        if not self.reason:
            self._pause = min(max(SHORTEST_BACKOFF, 2 * self._pause), _LONGEST_BACKOFF)
            self._until = time.monotonic() + self._pause
        self._reason = reason
