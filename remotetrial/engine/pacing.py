"""How many trials to queue on a machine, so that a slot never waits for the network."""

from __future__ import annotations

import math

import attrs

from ..scheduler import Paced
from .host import Host
from .jobs import Job
from .run import Run

_OUR_DELAY = 0.004  # from hearing of an end to sending the next order, when busy
_WORTH_IT = 0.01  # the share of a slot's time that waiting would waste
_BATCH = 0.02  # further seconds of work, so that the runner can report ends in groups
_DEEPEST = 64


@attrs.define
class _Pace:
    usual: float  # a trial's length
    seen: int = 0
    depth: int = 0


class Pacing:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._paces: dict[int, dict[str, _Pace]] = {}  # by job and machine

    def note(self, host: Host, job: Job, lasted: float) -> None:
        if not (job.sends_ahead and host.link):
            return
        paces = self._paces.setdefault(job.number, {})
        pace = paces.get(host.name) or paces.setdefault(host.name, _Pace(lasted))
        pace.usual += (lasted - pace.usual) / 8
        share = (host.link.round_trip + _OUR_DELAY) / max(pace.usual, 1e-4)
        # The first to end may be one that crashed, among trials that take hours.
        enough = math.ceil(2 * share + _BATCH / max(pace.usual, 1e-4))
        depth = 0 if share < _WORTH_IT else min(_DEEPEST, enough, pace.seen)
        pace.seen += 1
        if depth > pace.depth or 2 * depth < pace.depth:  # each small drop would recall trials
            pace.depth = depth
            self._run.tell(Paced(host.name, job.request, depth))

    def end(self, job: Job) -> None:
        """No more of this job's trials are sent ahead."""
        job.sends_ahead = False
        for machine in self._paces.pop(job.number, ()):
            self._run.tell(Paced(machine, job.request, 0))
