"""A run as the JSON that the page reads: whole at first, then only the trials that changed.

Its keys are public, so a group is still called `job` there.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from ...model.points import standings
from ...record import Reader, RunFolder
from ...record.rows import AttemptRow, TrialRow
from ...record.usage import usage_of
from ...record.view import running_lines
from ..text import resume_hints
from .budget import budget
from .cells import cell, curves, flatten
from .searches import Searches

CURVES = 300
_REPORTS = 200_000
_BEST = 30


class _Curves(NamedTuple):
    stamp: tuple[int, float | None]
    reports: int
    series: list[list[Any]]


class Feed:
    """Gives the page what has changed in a run. Any thread may use it."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._revision = 0
        self._searches = Searches()
        self._trials: dict[int, tuple[int, dict[str, Any]]] = {}
        self._curves: dict[int, _Curves] = {}

    def changes(self, since: int = 0) -> dict[str, Any]:
        """`since` is the `revision` of the last answer that the caller has."""
        # A reader that stayed open would keep an ending run from folding its journal into one file.
        with self._lock, Reader(self.folder) as reader:
            state = reader.state()  # first, so that an ended run comes with all its results
            rows, attempts = list(reader.trials()), reader.attempts()
            run = _describe_run(reader, state, rows, attempts)
            run["searches"] = self._searches.describe(reader, rows)
            self._refresh(reader, rows, attempts)
            changed = [trial for revision, trial in self._trials.values() if revision > since]
            return {"revision": self._revision, "run": run, "trials": changed}

    def _refresh(self, reader: Reader, rows: list[TrialRow], every: list[AttemptRow]) -> None:
        attempts = defaultdict(list)
        for attempt in every:
            attempts[attempt.trial].append(attempt)
        self._read_curves(reader, by_interest(reader, rows))
        self._revision += 1
        for row in rows:
            trial = _describe_trial(row, attempts[row.number])
            if found := self._curves.get(row.number):
                trial["curves"] = found.series
            if row.number not in self._trials or self._trials[row.number][1] != trial:
                self._trials[row.number] = (self._revision, trial)

    def _read_curves(self, reader: Reader, rows: Iterable[TrialRow]) -> None:
        kept: dict[int, _Curves] = {}
        reports = 0
        for row in rows:
            if len(kept) == CURVES or reports > _REPORTS:
                break
            if not row.attempts:
                continue
            stamp = (row.attempts, row.ended)
            found = self._curves.get(row.number)
            if found is None or found.stamp != stamp or row.state == "running":
                read = reader.intermediate(row)
                found = _Curves(stamp, len(read), curves(read))
            kept[row.number] = found
            reports += found.reports
        self._curves = kept


def _describe_run(
    reader: Reader, state: str, rows: Sequence[TrialRow], attempts: Sequence[AttemptRow]
) -> dict[str, Any]:
    live, is_live, now = reader.meta.live, state == "running", time.time()
    usage = usage_of(reader, attempts, now if is_live else None)
    free = sorted((p for p, t in usage.tracks.items() if t.usable and p[1] is not None), key=str)
    return {
        "id": reader.meta.id,
        "name": reader.meta.name,
        "state": state,
        "error": reader.meta.error,
        "hints": resume_hints(reader.meta.id, state, reader.counts(), reader.reserve_ends()),
        "now": now,
        "contest": reader.contest()[0],
        "budget": budget(reader, rows, now if is_live else None),
        "usage": {
            "live": usage.live,
            "seconds": usage.seconds,
            "share": usage.share,
            "tracks": [
                {"machine": machine, "gpu": gpu, **attrs.asdict(track)}
                for (machine, gpu), track in usage.tracks.items()
            ],
        },
        "freeGpus": [
            (machine, [gpu for _, gpu in places])
            for machine, places in itertools.groupby(free, lambda place: place[0])
        ],
        "running": running_lines(reader),
        "waiting": live["waiting"] if is_live else [],
        "machines": live["machines"] if is_live else [],
    }


def _describe_trial(row: TrialRow, attempts: Sequence[AttemptRow]) -> dict[str, Any]:
    metrics = row.metrics or (row.value if isinstance(row.value, dict) else {})
    fields = {
        "number": row.number,
        "job": row.group,
        "state": row.state,
        "parameters": flatten(row.parameters),
        "value": None if row.value is None else cell(row.value),
        "metrics": flatten(metrics),
        "machine": row.machine,
        "gpus": row.gpus,
        "gpuModel": row.gpu_model,
        "peakMib": row.peak_mib,
        "started": row.started,
        "ended": row.ended,
        "exitCode": row.exit_code,
        "reason": row.reason,
        "warnings": row.warning_texts or None,
        "parent": row.parent,
        "attempts": [
            {
                "started": attempt.started,
                "ended": attempt.ended,
                "outcome": attempt.outcome,
                "places": [[place["machine"], place["gpus"] or []] for place in attempt.places],
            }
            for attempt in attempts
            if attempt.started is not None
        ],
    }
    return {name: value for name, value in fields.items() if value is not None}


def by_interest(reader: Reader, rows: Sequence[TrialRow]) -> list[TrialRow]:
    """The order in which trials get their curves and logs, where not all can.

    Each search's best come first, then running trials, then the rest, spread over the whole run.
    """
    firsts = []
    for group, spec in reader.groups().items():
        if (spec["search"] or spec.get("study")) and (criteria := reader.criteria(group)).goal:
            points = standings((row for row in rows if row.group == group), criteria)[:_BEST]
            firsts.append(
                [row for each in points for row in (each.median, *each.trials)][: 2 * _BEST]
            )
    best = (row for rank in itertools.zip_longest(*firsts) for row in rank if row)
    running = (row for row in rows if row.state == "running")
    # Ordering by reversed bits halves the gaps on each pass, and holds still as a run grows.
    spread = sorted(rows, key=lambda row: f"{row.number:032b}"[::-1])
    return list(dict.fromkeys(itertools.chain(best, running, spread)))
