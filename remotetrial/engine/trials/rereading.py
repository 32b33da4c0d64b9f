"""Reads an ended attempt's value again, after `resume` has changed the keys that say how.

The readers are imported on first use, since few runs need them and each would start later.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from ...errors import MachineError
from ...record import Journal, Record, RunFolder
from ...record.rows import AttemptRow, ReportRow
from ...remote.link import Link
from ...runner.metrics.choosing import FILE_SOURCES
from ...runner.metrics.reports import numbers_in
from ...runner.protocol import Entry, MetricsRead, ReadMetrics
from ...runner.wire import HEAD, TAIL
from ..groups import GroupSpec
from ..secrets import Secrets
from .tally import Tally

READING_KEYS = ("metric", "metric_pattern", "metric_file", "summary")


@attrs.frozen
class Reread:
    """An attempt's new reports and warnings. `files` are those that may hold metrics."""

    tally: Tally
    rows: list[ReportRow]
    warnings: list[Sequence[str]]
    files: Sequence[str]
    lacks_files: bool  # `metric_file` has changed, and could not be read

    def store(self, journal: Journal, attempt: AttemptRow) -> None:
        journal.drop_reports(attempt.trial, attempt.number)
        for row in self.rows:
            journal.add_report(row)


def needs_files(spec: GroupSpec, keys: Collection[str]) -> bool:
    return bool(spec.trial.metric_file and set(keys) - {"summary"})


async def reread(
    record: Record,
    secrets: Secrets,
    spec: GroupSpec,
    attempt: AttemptRow,
    warnings: Sequence[Sequence[str]],
    *,
    keys: Mapping[str, Any],
    link: Link | None,
    has_succeeded: bool,
) -> Reread:
    """`keys` are those that changed, each with its old value.

    With no `link` to the attempt's machine, only its artifacts can be read.
    """
    folder, stored = record.folder, record.reader.reports(attempt.trial, attempt.number)
    stale: set[str | None] = set()  # the sources whose reports are replaced
    fresh: list[Entry] = []
    files: Sequence[str] = ()
    lacks_files = False
    if (old := keys.get("metric_pattern")) and any(not row.source for row in stored):
        # Format 1 did not store a report's source. The old pattern tells which ones it gave.
        patterns = [old] if isinstance(old, str) else old
        printed, _ = await asyncio.to_thread(_read_logs, folder, spec, attempt.trial, patterns)
        shapes = {frozenset(numbers_in(entry)) for entry in printed}
        for row in stored:
            if not (row.source or row.final) and frozenset(row.metrics or [None]) in shapes:
                row.source = "log"
    if {"metric", "metric_pattern"} & set(keys):
        patterns = spec.trial.metric_pattern
        entries, doubts = await asyncio.to_thread(_read_logs, folder, spec, attempt.trial, patterns)
        if "metric_pattern" in keys:
            stale |= {"log", "order"}
            fresh += entries
        else:  # the stored reports have every number, and in the true order
            doubts = [each for each in doubts if each[0] == "log"]
        warnings = [*(each for each in warnings if each[0] not in {"log", *stale}), *doubts]
    found = None
    if needs_files(spec, keys):
        found = await _read_files(record, secrets, spec, attempt, link, has_succeeded)
    if found or "metric_file" in keys:
        stale.update(FILE_SOURCES)
        warnings = [each for each in warnings if each[0] not in FILE_SOURCES]
        if found:
            fresh += map(json.loads, found["reports"].splitlines())
            warnings, files = [*warnings, *found["warnings"]], found["files"]
        elif lacks_files := bool(spec.trial.metric_file):
            where = attempt.places[0]["machine"]
            text = f"metric_file was not read again: {where} is out of reach, or has no outputs."
            warnings = [*warnings, ("file", text)]
    if keys.get("metric_file") and any("value" in entry for entry in fresh):
        stale.add(None)  # in format 1, these may have come from the old file
    rows = [row for row in stored if row.source not in stale or (row.final and not row.source)]
    for position, row in enumerate(rows):
        row.position = position
    tally = Tally.of(spec, rows)
    for entry in fresh:
        if "value" in entry:
            rows.append(tally.add(entry, attempt.trial, attempt.number, len(rows))[0])
    return Reread(tally, rows, list(warnings), files, lacks_files)


def _read_logs(
    folder: RunFolder, spec: GroupSpec, trial: int, patterns: Sequence[str] | None
) -> tuple[list[Entry], list[Sequence[str]]]:
    from ...runner.metrics.intake import Intake
    from ...runner.metrics.printed import STREAMS, PrintedReader

    if not patterns:
        return [], []
    last = {name: folder.stream(trial, name) for name in STREAMS}
    numbers = sorted({int(p.name.split(".")[1][7:]) for p in folder.earlier_logs(trial)})
    earlier = [
        {name: path.with_suffix(f".attempt{number}.log") for name, path in last.items()}
        for number in (numbers if spec.trial.can_resume else ())
    ]
    entries: list[Entry] = []
    for paths in (*earlier, last):  # a resumable trial's curve carries on across its attempts
        reader = PrintedReader(patterns, spec.metric, spec.trial.summary)
        found = reader.feed_unordered({name: _pieces(path) for name, path in paths.items()})
        found += reader.close()
        again = {entry["step"] for entry in found if "step" in entry}
        entries = [entry for entry in entries if entry.get("step") not in again] + found
    if any(path.is_file() and path.stat().st_size > HEAD + TAIL for path in paths.values()):
        entries.append(
            {"problem": "metric_pattern: the middle of its long log was not read again."}
        )
    intake = Intake([], spec.metric)
    lines = intake.add(entries, "log") + intake.thinned()
    return list(map(json.loads, lines.splitlines())), list(intake.warnings)


def _pieces(path: Path) -> Iterator[bytes]:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as log:
        yield from iter(functools.partial(log.read, 1 << 20), b"")


async def _read_files(
    record: Record,
    secrets: Secrets,
    spec: GroupSpec,
    attempt: AttemptRow,
    link: Link | None,
    has_succeeded: bool,
) -> MetricsRead | None:
    """From its machine, or else from its artifacts. None if neither has its files."""
    from ...runner.metrics.following import read_again

    before = (it for it in record.reader.attempts(attempt.trial) if it.number < attempt.number)
    since = max((each.ended or 0 for each in before), default=0)
    request: ReadMetrics = {
        "op": "reread",
        "trial": attempt.trial,
        "wanted": spec.trial.metric_file or "",
        "metric": spec.metric,
        "secrets": list(secrets.hidden),
        "since": 0,
        "was_cut_short": not has_succeeded,
    }
    if link:
        with contextlib.suppress(MachineError):
            found = await link.call({**request, "since": since and since - link.clock}, MetricsRead)
            if found["has_outputs"]:
                return found
    artifacts = record.folder.trial(attempt.trial) / "artifacts"
    kept = await asyncio.to_thread(read_again, str(artifacts), request)
    return kept if kept["has_value"] else None
