"""Takes in what machines began while they were alone, and tells the user in one line."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Mapping

from ...model.wording import count_text, duration_text
from ...record.rows import ReserveRow
from ...runner.protocol import Begun
from ..events import Events
from ..machines.host import Host
from ..search import RunningSearch
from ..trials.queue import Trials
from ..trials.states import Attempt, Trial
from ..turns import Turns
from .book import Book

LONG_IDLE = 60.0
_PATIENCE = 10.0  # for slower machines' news to join the same line


class Homecoming:
    def __init__(
        self,
        book: Book,
        turns: Turns,
        events: Events,
        trials: Trials,
        hosts: Mapping[str, Host],
        searches: Mapping[int, RunningSearch],
    ) -> None:
        self._book = book
        self._turns = turns
        self._events = events
        self._trials = trials
        self._hosts = hosts
        self._searches = searches
        self._started: dict[Trial, None] = {}  # by machines alone, and not yet told of
        self._idle = 0.0  # the longest that a slot stood empty for want of a dispatcher
        self._since: float | None = None  # when the first of that news came

    def claim(self, row: ReserveRow, begun: Begun) -> Trial | None:
        """The trial that a machine has begun from this row. None if nobody wants it any more."""
        search = self._searches.get(row.group)
        guess = json.loads(begun["params"]) if "params" in begun else None
        if self._book.rows.get(row.number) is not row:
            return None
        trial = self._trials.unfinished.get(row.number)
        if search and row.is_spare:
            trial = search.adopt(row, guess)
        self._book.remove(row)
        if trial:
            self._trials.unqueue(trial)
        return trial

    def note_start(self, attempt: Attempt) -> None:
        """For an attempt that its machine began by itself."""
        trial = attempt.trial
        if attempt.guess is not None and attempt.guess != trial.row.parameters:
            self._searches[trial.group.number].correct(trial, attempt.guess)
        self._started[trial] = None
        self._since = self._since or time.monotonic()

    def note_end(self, attempt: Attempt) -> None:
        """For a run with no `unattended`."""
        search, idle = self._searches.get(attempt.trial.group.number), attempt.heard_late
        if idle > max(LONG_IDLE, self._idle) and not (self._book.seconds or self._turns.paused):
            unfinished = self._trials.unfinished.values()
            later = (each.row.started or time.time() for each in unfinished)
            if (search and search.undrawn) or any(at > time.time() - idle / 2 for at in later):
                self._idle, self._since = idle, self._since or time.monotonic()

    def tell(self, *, is_last: bool = False) -> None:
        """Call it now and then. It waits until the machines that are coming back have."""
        if self._since is None:
            return
        is_coming = any(not host.is_up and not host.is_hopeless for host in self._hosts.values())
        is_coming |= any(each.attempt and each.attempt.outcomes for each in self._started)
        if is_coming and not is_last and time.monotonic() - self._since < _PATIENCE:
            return
        if self._started:
            states = Counter(trial.row.state for trial in self._started)
            parts = ", ".join(f"{count} {state}" for state, count in states.most_common())
            total = count_text(len(self._started), "trial")
            self._events.notice(f"Unattended, the machines started {total}: {parts}.", object())
        if self._idle:
            self._events.notice(
                f"GPUs stood idle for up to {duration_text(self._idle)} while the dispatcher was "
                "away. With `unattended: 12h`, machines go on starting trials without it.",
                "idle",
            )
        self._started, self._idle, self._since = {}, 0.0, None
