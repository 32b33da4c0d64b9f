"""Points for a learning search's reserves. Drawing them changes nothing in the search itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from random import Random
from typing import TYPE_CHECKING, Any

from .blind import Unseen
from .layout import Layout
from .worker import Worker, settled

if TYPE_CHECKING:
    from .studies.learner import Learner


class Guesses:
    """One batch, which repeats no point while there are others.

    `fork` gives a sampler that knows the results so far. With none, the guesses are random.
    """

    def __init__(
        self,
        worker: Worker,
        layout: Layout,
        unseen: Unseen,
        rng: Random,
        fork: Callable[[], Future[Learner]] | None,
        *,
        ends: bool,
    ) -> None:
        self._worker, self._layout, self._unseen, self._rng = worker, layout, unseen, rng
        self._fork, self._ends = fork, ends
        self._learner: Learner | None = None

    def at_random(self) -> Mapping[str, Any] | None:
        """None if the space is used up, and the search ends with it."""
        drawn = self._unseen.draw(self._rng)
        return self._layout.draw(self._rng) if drawn is None and not self._ends else drawn

    async def ready(self) -> None:
        if self._fork:
            await settled(forked := self._fork())
            self._learner = forked.result() if _has_worked(forked) else None

    async def draw(self) -> Mapping[str, Any] | None:
        if self._learner:
            await settled(guess := self._worker.call(self._learner.guess))
            if _has_worked(guess) and self._unseen.claim(guess.result()):
                return guess.result()
        return self.at_random()


def _has_worked(future: Future[Any]) -> bool:
    """The search's own next draw tells the user of an error."""
    return not future.cancelled() and future.exception() is None
