"""Reading a scene off the engine. It never asks the scheduler, so a frame stays cheap."""

from __future__ import annotations

import collections
import time
from collections.abc import Iterator, Sequence

from ...engine.core import Engine
from ...engine.host import Host
from ...engine.status import describe
from ...engine.trial import Attempt
from ...model.gpus import Gpu
from ...model.results import Event
from ...record.rows import TrialRow
from .scene import GpuUse, MachineUse, Scene, TrialNews

_ROUNDS = 5  # after this many trials in each slot, the rate says more than their lengths


class Pace:
    """How long the rest will take, by the trials that ended since this process began."""

    def __init__(self) -> None:
        self._first_start = float("inf")
        self._ended = 0
        self._seconds = 0.0

    def add(self, started: float, ended: float) -> None:
        self._first_start = min(self._first_start, started)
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
        self._pace = Pace()
        self._failure: TrialNews | None = None

    def hear(self, event: Event) -> None:
        if (result := event.result) is None:
            return
        if result.started and result.ended:
            ended = result.ended.timestamp()
            if ended > self._began:  # not one that a resumed run only collected
                self._pace.add(max(result.started.timestamp(), self._began), ended)
        if result.state == "failed":
            self._failure = TrialNews(
                number=result.number,
                parameters=result.parameters,
                machine=result.machine or "",
                reason=result.reason or "",
            )

    def scene(self, engine: Engine) -> Scene:
        now, run = time.time(), engine.run
        attempts = [each for each in engine.trials.attempts.open if _is_running(each)]
        running = sorted((_news(each, now) for each in attempts), key=lambda each: each.number)
        search = engine.searches[max(engine.searches)] if engine.searches else None
        counts = search.counts if search else collections.Counter[str]()
        total, best = search.total if search else None, search.best if search else None
        limits: list[float | None] = []
        if total is not None:
            unstarted = max(0, total - counts.total() - len(running))
            limits.append(self._pace.left(unstarted, [each.seconds for each in running], now))
        duration = search.settings.duration if search else None
        if search and duration and search.elapsed < duration:
            limits.append(duration - search.elapsed)
        published = run.reader.meta("live") or {"waiting": []}  # each second, by the engine
        reasons = (each["reason"] for each in published["waiting"])
        return Scene(
            title=(search.settings.name if search else None) or run.id,
            counts=counts,
            total=total,
            elapsed=search.elapsed if search else now - self._began,
            left=min((each for each in limits if each is not None), default=None),
            duration=duration,
            stopping=run.halted.is_set(),
            best=_best(best) if best else None,
            machines=list(_machines(engine, attempts)),
            running=running,
            waiting=next(filter(_is_worth_telling, reasons), ""),
            failure=self._failure,
        )


def _is_running(attempt: Attempt) -> bool:
    return attempt.has_begun and attempt.row.ended is None


def _is_worth_telling(reason: str) -> bool:
    return not any(moment in reason for moment in ("about to start", "next in line"))


def _best(row: TrialRow) -> TrialNews:
    return TrialNews(
        number=row.number, parameters=row.parameters, value=row.value, warnings=row.warning_texts
    )


def _news(attempt: Attempt, now: float) -> TrialNews:
    last, places = attempt.tally.latest, attempt.row.places
    return TrialNews(
        number=attempt.row.trial,
        parameters=attempt.trial.row.parameters,
        machine=places[0]["machine"] + (f" +{len(places) - 1}" if places[1:] else ""),
        gpus=places[0]["gpus"],
        seconds=max(0.0, now - (attempt.row.started or now)),
        step=last.step if last else None,
        value=last.number if last else None,
    )


def _machines(engine: Engine, attempts: list[Attempt]) -> Iterator[MachineUse]:
    on_machine: collections.Counter[str] = collections.Counter()
    on_gpu: collections.defaultdict[tuple[str, str], list[int]] = collections.defaultdict(list)
    for attempt in attempts:
        for place in attempt.row.places:
            on_machine[place["machine"]] += 1
            for uuid in place["uuids"]:
                on_gpu[place["machine"], uuid].append(attempt.row.trial)
    for host in engine.trials.fleet:
        gpus = [_use(host, gpu, on_gpu.get((host.name, gpu.uuid))) for gpu in host.gpus.values()]
        about = describe(host)
        is_login = engine.trials.fleet.hosts.get(host.name) is not host
        trials = on_machine[host.name]
        yield MachineUse(host.name, about["state"], about["reason"], gpus, trials, is_login)


def _use(host: Host, gpu: Gpu, trials: list[int] | None) -> GpuUse:
    if trials:
        who = f"trial {trials[0]}" if len(trials) == 1 else f"{len(trials)} trials"
        return GpuUse(gpu.index, "ours", who)
    if gpu.fault:
        return GpuUse(gpu.index, "barred", "faulty")
    users = [each.user for each in gpu.holders]
    if gpu.busy or users:
        users += [each.user for each in gpu.processes if each.user and each.kind == "outsider"]
        return GpuUse(gpu.index, "others", ",".join(dict.fromkeys(users)) or "someone")
    if not gpu.is_allowed_on(host.machine):
        return GpuUse(gpu.index, "barred", "left out")
    return GpuUse(gpu.index, "free", "free")
