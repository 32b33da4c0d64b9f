"""Makes a scene for the live view from the engine's status and events."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

import attrs

from ...model.results import Event
from ...model.status import MachineStatus, Status, TrialStatus

_ROUNDS = 5  # after this many trials in each slot, the rate says more than their lengths


@attrs.frozen(kw_only=True)
class Scene:
    """What the view shows at one moment."""

    title: str
    counts: Mapping[str, int]  # of ended trials, by state
    total: int | None
    elapsed: float
    left: float | None = None
    duration: float | None = None
    stopping: bool = False
    best: TrialStatus | None = None
    machines: Sequence[MachineStatus] = ()
    running: Sequence[TrialStatus] = ()
    waiting: str = ""
    failure: TrialStatus | None = None


class Pace:
    """How long the rest will take, by the trials that ended since the view `began`."""

    def __init__(self, began: float) -> None:
        self._began = began
        self._first_start = float("inf")
        self._ended = 0
        self._seconds = 0.0

    def add(self, started: float, ended: float) -> None:
        if ended <= self._began:  # a resumed run has only collected it
            return
        # The rate is of the time that was watched, but a trial's length is all of it.
        self._first_start = min(self._first_start, max(started, self._began))
        self._ended += 1
        self._seconds += ended - started

    def left(self, unstarted: int, ages: Sequence[float], now: float) -> float | None:
        """`ages` are those of the running trials."""
        if not self._ended:
            return None
        if self._ended > _ROUNDS * max(1, len(ages)):
            return (now - self._first_start) / self._ended * (unstarted + len(ages) / 2)
        if not ages:
            return None
        mean = self._seconds / self._ended
        free_at = sorted(max(0.0, mean - age) for age in ages)
        rounds, extra = divmod(unstarted, len(ages))
        return rounds * mean + max(free_at[-1], free_at[extra - 1] + mean if extra else 0)


class Observer:
    def __init__(self) -> None:
        self._began = time.time()
        self._pace = Pace(self._began)
        self._failure: TrialStatus | None = None

    def hear(self, event: Event) -> None:
        if (result := event.result) is None:
            return
        if result.started and result.ended:
            self._pace.add(result.started.timestamp(), result.ended.timestamp())
        if result.state == "failed":
            self._failure = TrialStatus(
                number=result.number,
                parameters=result.parameters,
                machine=result.machine or "",
                reason=result.reason or "",
            )

    def scene(self, run: str, status: Status) -> Scene:
        now, search, running = time.time(), status.search, status.running
        limits: list[float | None] = []
        if search and search.total is not None:
            unstarted = max(0, search.total - search.counts.total() - len(running))
            limits.append(self._pace.left(unstarted, [each.seconds for each in running], now))
        if search and search.duration and search.elapsed < search.duration:
            limits.append(search.duration - search.elapsed)
        return Scene(
            title=(search.name if search else None) or run,
            counts=search.counts if search else {},
            total=search.total if search else None,
            elapsed=search.elapsed if search else now - self._began,
            left=min((each for each in limits if each is not None), default=None),
            duration=search.duration if search else None,
            stopping=status.is_stopping,
            best=search.best if search else None,
            machines=status.machines,
            running=running,
            waiting=status.waiting,
            failure=self._failure,
        )
