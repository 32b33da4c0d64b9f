"""Says how the run stands: to callers, and to other terminals through the journal."""

from __future__ import annotations

import collections
import itertools
import re
import time
from collections.abc import Collection, Iterator, Mapping

from ..model.gpus import Gpu
from ..model.results import Event
from ..model.status import GpuStatus, MachineStatus, Status, TrialStatus
from ..record import Meta
from ..record.meta import MachineLine, Published, View
from ..record.view import view_of
from ..scheduler import ABOUT_TO_START
from .events import Events
from .machines.connection import Connection
from .machines.fleet import Fleet
from .machines.host import Host
from .reserves.book import Book, Depot
from .search import RunningSearch
from .trials.queue import Trials
from .trials.states import Attempt, Trial
from .turns import Turns
from .usage import UsageLog

_MOST_LISTED = 100
_PATIENCE = 2.0  # a shorter wait is not worth a message
_REPEAT_AFTER = 30.0


class StatusBoard:
    def __init__(
        self,
        meta: Meta,
        turns: Turns,
        events: Events,
        fleet: Fleet,
        trials: Trials,
        book: Book,
        searches: Mapping[int, RunningSearch],
        attempts: Collection[Attempt],
    ) -> None:
        self._attempts = attempts
        self._view: View | None = None
        self._meta = meta
        self._turns = turns
        self._events = events
        self._fleet = fleet
        self._trials = trials
        self._book = book
        self._searches = searches
        self._stored: Published | None = None
        self._waiting = ""
        self.usage = UsageLog(meta, fleet.hosts)
        self._blocked_since: float | None = None
        self._said: set[str] = set()
        self._said_at = -_REPEAT_AFTER

    def status(self) -> Status:
        """It never asks the scheduler, so it is cheap enough for each frame of a display."""
        attempts = self._attempts
        running = [each for each in attempts if each.has_begun and each.row.ended is None]
        running.sort(key=lambda each: each.row.trial)
        return Status(
            search=self._searches[max(self._searches)].status() if self._searches else None,
            machines=list(_machines(self._fleet, running)),
            running=list(map(_running, running)),
            waiting=self._waiting,
            has_attempts=bool(attempts),
            is_stopping=self._turns.halted.is_set(),
        )

    def why(self, trial: Trial) -> str:
        """Why a trial is not running. Empty if it is."""
        if obstacle := self._obstacle(trial):
            return obstacle
        if (attempt := trial.attempt) is None or trial.queued:
            return ABOUT_TO_START
        return "" if attempt.has_begun else f"it is next in line on {attempt.parts[0].machine}"

    def _obstacle(self, trial: Trial) -> str:
        if (depot := self._book.holder(trial.row.number)) and depot.may_be_alone:
            return _in_reserve([depot])
        if trial.queued:
            return self._obstacle_to(trial.row.number)
        if self._trials.backlog.holds(trial) and not self._turns.paused:
            return "earlier trials of its size go first"
        if trial.attempt is None:
            return "the run is not starting trials any more"
        for part in trial.attempt.parts:
            if (host := self._fleet.hosts.get(part.machine)) and not host.is_up:
                return (
                    f"it was sent to {host.name}, which is {host.state.word}: {host.reason or ''}"
                )
        return ""

    def _obstacle_to(self, demand: int) -> str:
        reason = self._turns.scheduler.why(demand)
        return "" if reason == ABOUT_TO_START else reason

    def _waits(self) -> Iterator[tuple[int, str, str]]:
        """Each waiting trial's number, its obstacle if it has one, and what to say of it."""
        for trial in self._trials.unfinished.values():
            if trial.row.state == "waiting" or trial.queued:
                obstacle = self._obstacle(trial)
                yield trial.row.number, obstacle, obstacle or self.why(trial)
        numbers = itertools.count(self._trials.next_number)
        for search in self._searches.values():
            spare = search.spares.next(search.undrawn)
            if search.is_asking:
                obstacle = self._obstacle_to(search.demand)
                yield spare.number if spare else next(numbers), obstacle, obstacle or ABOUT_TO_START
            elif search.spares.held():
                depots, group = self._book.depots.values(), search.group.number
                reason = _in_reserve([d for d in depots if d.may_be_alone and d.spares[group]])
                yield next(iter(search.spares.rows)), reason, reason

    def publish(self, *, is_last: bool = False) -> None:
        waits = [] if is_last else list(itertools.islice(self._waits(), _MOST_LISTED))
        self._waiting = next((obstacle for _, obstacle, _ in waits if obstacle), "")
        searches = self._searches.values()
        live: Published = {
            "waiting": [{"trial": number, "reason": reason} for number, _, reason in waits],
            "undrawn": sum((each.total or each.drawn) - each.drawn for each in searches),
            "next_number": self._trials.count,
            "machines": list(map(_line, self._fleet)),
        }
        for machine in live["machines"] if is_last else ():
            machine["state"] = machine["state"] if machine["reason"] else "closed"
        if live != self._stored:
            self._stored = self._meta.live = live
        if (view := view_of(self.status(), list(self._events.recent))) != self._view:
            self._view = self._meta.view = view
        self.usage.note(is_last=is_last)
        if not is_last:
            self._announce()
        self._turns.wake()

    def _announce(self) -> None:
        """Says each new reason once, and leaves time between two."""
        scheduler, now = self._turns.scheduler, time.monotonic()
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
                self._events.emit(Event(kind="waiting", message=f"Trials wait: {reason}"))


def _in_reserve(depots: list[Depot]) -> str:
    names = ", ".join(depot.name for depot in depots)
    return f"it is in the reserve of {names}, which is out of reach and may have started it"


def _line(host: Connection) -> MachineLine:
    state, reason, excluded = host.state.word, host.reason, host.exclusions.reason()
    if host.is_leaving or (host.is_up and excluded):
        state, reason = "draining" if host.is_leaving else "set aside", excluded
    return {"name": host.name, "state": state, "reason": reason}


def _running(attempt: Attempt) -> TrialStatus:
    last, places, now = attempt.tally.latest, attempt.row.places, time.time()
    return TrialStatus(
        number=attempt.row.trial,
        parameters=attempt.trial.row.parameters,
        machine=places[0]["machine"] + (f" +{len(places) - 1}" if places[1:] else ""),
        gpus=places[0]["gpus"],
        seconds=max(0.0, now - (attempt.row.started or now)),
        step=last.step if last else None,
        value=last.number if last else None,
    )


def _machines(fleet: Fleet, attempts: list[Attempt]) -> Iterator[MachineStatus]:
    on_machine: collections.Counter[str] = collections.Counter()
    on_gpu: collections.defaultdict[tuple[str, str], list[int]] = collections.defaultdict(list)
    for attempt in attempts:
        for place in attempt.row.places:
            on_machine[place["machine"]] += 1
            for uuid in place["uuids"]:
                on_gpu[place["machine"], uuid].append(attempt.row.trial)
    for host in fleet:
        if isinstance(host, Host):
            gpus = [_use(host, gpu, on_gpu[host.name, gpu.uuid]) for gpu in host.gpus.values()]
            yield MachineStatus(**_line(host), gpus=gpus, trials=on_machine[host.name])
        else:
            yield MachineStatus(**_line(host), is_login=True)


def _use(host: Host, gpu: Gpu, trials: list[int]) -> GpuStatus:
    if trials:
        who = f"trial {trials[0]}" if len(trials) == 1 else f"{len(trials)} trials"
        return GpuStatus(gpu.index, "ours", who)
    if gpu.fault:
        return GpuStatus(gpu.index, "barred", "faulty")
    users = [each.user for each in gpu.holders]
    if gpu.busy or users:
        users += [each.user for each in gpu.processes if each.user and each.kind == "outsider"]
        return GpuStatus(gpu.index, "others", ",".join(dict.fromkeys(users)) or "someone")
    if not gpu.is_allowed_on(host.machine):
        return GpuStatus(gpu.index, "barred", "left out")
    if host.exclusions.reason(gpu.uuid):
        return GpuStatus(gpu.index, "barred", "set aside")
    return GpuStatus(gpu.index, "free", "free")
