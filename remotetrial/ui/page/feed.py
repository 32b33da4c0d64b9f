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

from ...model.ranking import best_of, leaders
from ...record import Reader, RunFolder
from ...record.folder import tail
from ...record.rows import AttemptRow, TrialRow
from .cells import cell, curves, flatten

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
        self._folder = folder
        self._lock = threading.Lock()
        self._revision = 0
        self._trials: dict[int, tuple[int, dict[str, Any]]] = {}
        self._curves: dict[int, _Curves] = {}

    def changes(self, since: int = 0) -> dict[str, Any]:
        """`since` is the `revision` of the last answer that the caller has."""
        # A reader that stayed open would keep an ending run from folding its journal into one file.
        with self._lock, Reader(self._folder) as reader:
            run = _describe_run(reader)  # first, so that an ended run comes with all its results
            rows = list(reader.trials())
            self._refresh(reader, rows)
            for search in run["searches"]:
                best = best_of((row for row in rows if row.group == search["job"]), search["goal"])
                search["best"] = best and best.number
            changed = [trial for revision, trial in self._trials.values() if revision > since]
            return {"revision": self._revision, "run": run, "trials": changed}

    def _refresh(self, reader: Reader, rows: list[TrialRow]) -> None:
        attempts = defaultdict(list)
        for attempt in reader.attempts():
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


def _describe_run(reader: Reader) -> dict[str, Any]:
    """Fields are picked one by one: a config's `env` or `storage` must not reach a report."""
    state = reader.state()
    live, is_live = reader.meta.live, state == "running"
    return {
        "id": reader.meta.id,
        "name": reader.meta.name,
        "state": state,
        "error": reader.meta.error,
        "now": time.time(),
        "searches": [
            {"job": group, **spec["search"], "name": spec["config"].get("name")}
            for group, spec in reader.groups().items()
            if spec["search"]
        ],
        "freeGpus": list(reader.meta.free_gpus.items()),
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


def log_tails(folder: RunFolder, trial: int, lines: int) -> list[tuple[str, str]]:
    """The name and last lines of each stream that has any, those of other ranks included."""
    tails = ((path.stem, tail(path, lines)) for path in folder.trial(trial).glob("*.log"))
    return sorted((name, text) for name, text in tails if text)


def by_interest(reader: Reader, rows: Sequence[TrialRow]) -> list[TrialRow]:
    """The order in which trials get their curves and logs, where not all can.

    Each search's best come first, then running trials, then the rest, spread over the whole run.
    """
    firsts = [
        leaders((row for row in rows if row.group == group), spec["search"]["goal"], _BEST)
        for group, spec in reader.groups().items()
        if spec["search"]
    ]
    best = (row for rank in itertools.zip_longest(*firsts) for row in rank if row)
    running = (row for row in rows if row.state == "running")
    # Ordering by reversed bits halves the gaps on each pass, and holds still as a run grows.
    spread = sorted(rows, key=lambda row: f"{row.number:032b}"[::-1])
    return list(dict.fromkeys(itertools.chain(best, running, spread)))
