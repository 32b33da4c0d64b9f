"""How the run stands: for other terminals through the journal, and why trials wait."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterator
from typing import Any

from ..model.results import Event
from .host import Host
from .run import Run
from .searching import Searching
from .trial import Trial
from .trials import Trials

_MOST_LISTED = 100
_PATIENCE = 2.0  # a shorter wait is not worth a message
_REPEAT_AFTER = 30.0


class Status:
    def __init__(self, run: Run, trials: Trials, searches: dict[int, Searching]) -> None:
        self._run = run
        self._trials = trials
        self._searches = searches
        self._stored: dict[str, Any] | None = None
        self._free_gpus: dict[str, list[int | str]] = run.reader.meta("free_gpus") or {}
        self._blocked_since: float | None = None
        self._said: set[str] = set()
        self._said_at = -_REPEAT_AFTER

    def why(self, trial: Trial) -> str:
        """Why a trial is not running. Empty if it is, or if it has ended."""
        if trial.has_ended:
            return ""
        if trial.queued:
            return self._run.scheduler.why(trial.row.number) or "it is about to start"
        if (attempt := trial.attempt) is None:
            return "the run is not starting trials any more"
        for part in attempt.parts:
            if (host := self._trials.fleet.hosts.get(part.machine)) and host.state != "up":
                return f"it was sent to {host.name}, which is {host.state}: {host.reason or ''}"
        return "" if attempt.has_begun else f"it is next in line on {attempt.parts[0].machine}"

    def snapshot(self) -> dict[str, Any]:
        """`undrawn` counts the trials whose parameters are not chosen yet."""
        searches = self._searches.values()
        return {
            "waiting": [
                {"trial": number, "reason": reason}
                for number, reason in itertools.islice(self._waiting(), _MOST_LISTED)
            ],
            "undrawn": sum((each.total or each.drawn) - each.drawn for each in searches),
            "next_number": self._trials.next_number,
            "machines": list(map(describe, self._trials.fleet)),
        }

    def _waiting(self) -> Iterator[tuple[int, str]]:
        for trial in self._trials.unfinished.values():
            if trial.row.state == "waiting" or trial.queued:
                yield trial.row.number, self.why(trial)
        asking = (search for search in self._searches.values() if search.is_asking)
        for number, search in enumerate(asking, self._trials.next_number):
            yield number, self._run.scheduler.why(search.demand) or "it is about to start"

    def publish(self) -> None:
        if (snapshot := self.snapshot()) != self._stored:
            self._stored = snapshot
            self._run.journal.set_meta("live", snapshot)
        self.note_free_gpus()
        self._announce()
        self._run.wake()

    def note_free_gpus(self) -> None:
        """Those that were ever free for this run, so that the page can show one that stood idle."""
        news = [
            (host.name, gpu.label)
            for host in self._trials.fleet.hosts.values()
            for gpu in host.gpus.values()
            if gpu.label not in self._free_gpus.get(host.name, ())
            if not (gpu.fault or gpu.busy or gpu.holders) and gpu.is_allowed_on(host.machine)
        ]
        for name, label in news:
            self._free_gpus.setdefault(name, []).append(label)
        if news:
            self._run.journal.set_meta("free_gpus", self._free_gpus)

    def _announce(self) -> None:
        """Says each new reason once, and leaves time between two."""
        scheduler, now = self._run.scheduler, time.monotonic()
        queued = (n for n, trial in self._trials.unfinished.items() if trial.queued)
        demands = [
            *itertools.islice(queued, _MOST_LISTED),
            *(search.demand for search in self._searches.values() if search.is_asking),
        ]
        reasons = [scheduler.why(each) for each in demands if scheduler.blocked(each)]
        if not reasons:
            self._blocked_since = None
            return
        self._blocked_since = self._blocked_since or now
        if now - self._blocked_since < _PATIENCE - 0.1:
            return
        for reason in reasons:
            gist = re.sub(r"\d+", "", reason)
            pause = _PATIENCE if len(self._said) < 3 else _REPEAT_AFTER
            if gist not in self._said and now - self._said_at >= pause - 0.1:
                self._said.add(gist)
                self._said_at = now
                self._run.emit(Event(kind="waiting", message=f"Trials wait: {reason}"))


def describe(host: Host) -> dict[str, Any]:
    state, reason = host.state, host.reason
    if host.draining:
        state, reason = (
            "draining",
            host.aside or "it was taken off the list, and finishes its trials",
        )
    elif state == "up" and host.aside:
        state, reason = "set aside", host.aside
    return {"name": host.name, "state": state, "reason": reason}
