"""A run as the JSON that the page reads: whole at first, then only the trials that changed."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...record import Reader, RunFolder
from ...record.rows import AttemptRow, TrialRow
from .cells import cell, flatten
from .curves import curves
from .priority import by_interest

CURVES = 300
_REPORTS = 200_000


class _Curves(NamedTuple):
    stamp: tuple[int, float | None]
    reports: int
    series: list[list[Any]]


class Feed:
    """Any thread may use it."""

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
            self._refresh(reader, {each["job"]: each["goal"] for each in run["searches"]})
            changed = [trial for revision, trial in self._trials.values() if revision > since]
            return {"revision": self._revision, "run": run, "trials": changed}

    def _refresh(self, reader: Reader, goals: dict[int, str | None]) -> None:
        rows = list(reader.trials())
        attempts = defaultdict(list)
        for attempt in reader.attempts():
            attempts[attempt.trial].append(attempt)
        self._read_curves(reader, by_interest(rows, goals))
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
    live = (reader.meta("live") if state == "running" else None) or {}
    return {
        "id": reader.meta("id"),
        "name": reader.meta("name"),
        "state": state,
        "error": reader.meta("error"),
        "now": time.time(),
        "searches": [
            {"job": job, **_pick(spec["search"], "goal", "metric"), **_pick(spec["config"], "name")}
            for job, spec in reader.jobs().items()
            if spec["search"]
        ],
        "freeGpus": list((reader.meta("free_gpus") or {}).items()),
        "waiting": [_pick(each, "trial", "reason") for each in live.get("waiting", ())],
        "machines": [_pick(each, "name", "state", "reason") for each in live.get("machines", ())],
    }


def _pick(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields.get(name) for name in names}


def _describe_trial(row: TrialRow, attempts: Sequence[AttemptRow]) -> dict[str, Any]:
    metrics = row.metrics or (row.value if isinstance(row.value, dict) else {})
    fields = {
        "number": row.number,
        "job": row.job,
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
