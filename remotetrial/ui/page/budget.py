"""How far a run is through its budget, and how long the rest may take."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

from ...record import Reader
from ...record.rows import TrialRow
from ...record.view import search_elapsed


def budget(reader: Reader, rows: Sequence[TrialRow], now: float | None) -> dict[str, Any]:
    """Of the latest search, or else of all trials. `now` is None for a run that is not live."""
    group, undrawn = reader.main_group(), reader.undrawn()
    duration = elapsed = None
    if group is not None and (duration := reader.groups()[group]["config"].get("duration")):
        elapsed = search_elapsed(reader, group) if now else reader.meta.search(group)["elapsed"]
    is_open = bool(now and duration) and reader.meta.view["total"] is None
    left = _work_left([r for r in rows if group in (None, r.group)], undrawn, now) if now else None
    if now and duration and elapsed is not None and elapsed < duration and (is_open or undrawn):
        left = duration - elapsed if is_open or left is None else min(left, duration - elapsed)
    return {
        "job": group,
        "undrawn": undrawn,
        "isOpen": is_open,  # only `duration` limits it
        "duration": duration,
        "elapsed": elapsed,
        "secondsLeft": left,
    }


def _work_left(rows: Sequence[TrialRow], undrawn: int, now: float) -> float | None:
    """If trials take as long as they have so far, and as many run at once as do now."""
    ran = (row for row in rows if row.state in ("succeeded", "failed", "pruned"))
    lengths = [row.ended - row.started for row in ran if row.ended and row.started]
    ages = [now - row.started for row in rows if row.state == "running" and row.started]
    if not (lengths and ages):
        return None
    usual, waiting = statistics.fmean(lengths), undrawn + sum(r.state == "waiting" for r in rows)
    rests = [max(0.0, usual - age) for age in ages]
    return max(*rests, usual * bool(waiting), (sum(rests) + waiting * usual) / len(ages))
