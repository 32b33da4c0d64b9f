"""A live run's `Status` on its way through the journal, to `watch`, `status` and `ls`."""

from __future__ import annotations

import collections
import math
import time

from ..model.status import GpuStatus, MachineStatus, SearchStatus, Status, TrialStatus
from .meta import RunningLine, View
from .reader import Reader

_OPEN = ("waiting", "running")


def view_of(status: Status, news: list[tuple[float, str]]) -> View:
    """It holds no clock that ticks, so it changes only when something happens."""
    search = status.search
    return {
        "running": [
            RunningLine(
                trial=each.number,
                machine=each.machine,
                gpus=list(each.gpus),
                step=each.step,
                value=each.value if each.value is None or math.isfinite(each.value) else None,
            )
            for each in status.running
        ],
        "gpus": {
            each.name: [(gpu.index, gpu.use, gpu.who) for gpu in each.gpus]
            for each in status.machines
            if not each.is_login
        },
        "obstacle": status.waiting,
        "is_stopping": status.is_stopping,
        "total": search.total if search else None,
        "news": news,
    }


def running_lines(reader: Reader) -> list[RunningLine]:
    """The journal's running trials, each with the latest report that was published."""
    published = {each["trial"]: each for each in reader.meta.view["running"]}
    lines = []
    for row in reader.trials(state="running"):
        line = RunningLine(
            trial=row.number, machine=row.machine or "", gpus=row.gpus or [], step=None, value=None
        )
        lines.append(published.get(row.number, line))
    return lines


def stored_status(reader: Reader) -> Status:
    """As the run's dispatcher had it at most a second ago."""
    view, now = reader.meta.view, time.time()
    rows = {row.number: row for row in reader.trials(state="running")}
    running = [
        TrialStatus(
            number=row.number,
            parameters=row.parameters,
            machine=line["machine"],
            gpus=line["gpus"],
            seconds=max(0.0, now - (row.started or now)),
            step=line["step"],
            value=line["value"],
        )
        for line in running_lines(reader)
        if (row := rows.get(line["trial"]))
    ]
    machines = [
        MachineStatus(
            **line,
            gpus=[GpuStatus(*gpu) for gpu in view["gpus"].get(line["name"], ())],
            trials=sum(each.machine == line["name"] for each in running),
            is_login=bool(view["gpus"]) and line["name"] not in view["gpus"],
        )
        for line in reader.meta.live["machines"]
    ]
    return Status(
        search=_search_status(reader, view["total"]),
        machines=machines,
        running=running,
        waiting=view["obstacle"],
        has_attempts=True,
        is_stopping=view["is_stopping"],
    )


def search_elapsed(reader: Reader, group: int | None) -> float:
    """For a live run: the time that counts toward `duration`."""
    elapsed = time.time() - reader.folder.lock.opened()
    if group and "at" in (state := reader.meta.search(group)):
        elapsed = min(elapsed, time.time() - state["at"]) + state["elapsed"]
    return elapsed


def _search_status(reader: Reader, total: int | None) -> SearchStatus:
    """For a run with no search, it covers all that was submitted."""
    group = reader.main_group()
    counts = reader.counts(group)
    keys = reader.groups()[group]["config"] if group else {}
    return SearchStatus(
        name=reader.meta.name,
        counts=collections.Counter({k: n for k, n in counts.items() if k not in _OPEN and n}),
        total=total if group else sum(counts.values()),
        elapsed=search_elapsed(reader, group),
        duration=keys.get("duration"),
        best=reader.best_status(),
        is_done=False,
        gave_up=False,
        error=None,
    )
