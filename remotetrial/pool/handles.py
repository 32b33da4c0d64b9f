"""Trials and searches whose verbs block."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Self

from ..dispatcher.search import BaseSearch
from ..dispatcher.trial import BaseTrial
from ..dispatcher.waiting import STOP_PATIENCE
from ..model.results import Result
from ..record import inbox

_POLL = 0.5


class Trial(BaseTrial):
    """A trial of a `Pool`."""

    def result(self, timeout: float | None = None) -> Result:
        """Waits for its end. Raises `TrialError` unless it succeeded.

        Past `timeout` seconds it raises `TimeoutError`. Then, and after an interrupt, the trial
        goes on.
        """
        try:
            with self._showing() as tick:
                self._ticket.over.block(timeout, tick)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The trial goes on while its pool is open. `cancel()` ends it.")
            raise interrupt.with_traceback(None) from None
        return self._outcome()

    def cancel(self) -> None:
        """Ends it, waiting or running, and gives its processes up to 15 seconds to go."""
        self._ticket.stop()
        self._ticket.over.block(STOP_PATIENCE)


class Search(BaseSearch):
    """A search of a `Pool`, or the one that `run`, `resume` or `load` returns."""

    def wait(self, timeout: float | None = None) -> Self:
        """Waits for its end, and returns it. Failed trials raise nothing: see `trials`.

        Past `timeout` seconds it raises `TimeoutError`. Then, and after an interrupt, the search
        goes on. A notebook or a terminal shows its progress meanwhile.
        """
        try:
            with self._showing() as tick:
                self._block(timeout, tick)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The search goes on while its run is open. `stop()` ends it.")
            raise interrupt.with_traceback(None) from None
        return self._outcome()

    def _block(self, timeout: float | None, tick: Callable[[], None] | None = None) -> None:
        if self._live:
            self._live.over.block(timeout, tick)
            return
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.done() and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL, left))
            if tick:
                tick()

    def stop(self) -> None:
        """Starts no more trials, cancels those that run, and gives them up to 15 seconds to go.

        A run that another process holds is stopped as by `remotetrial stop`.
        """
        if self._live:
            self._live.stop()
        elif not self.done():
            inbox.ask(self._folder, {"op": "stop"})
        self._block(STOP_PATIENCE)
