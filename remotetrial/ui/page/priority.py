"""Which trials matter most, for when the page cannot carry everything about all of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

from ...record.rows import TrialRow
from .cells import number

_BEST = 30


def by_interest(rows: Sequence[TrialRow], goals: Mapping[int, str | None]) -> list[TrialRow]:
    """Each search's best, then running trials, then the rest. Any prefix spans the whole run."""
    done = [row for row in rows if row.state == "succeeded" and number(row.value) is not None]
    leaders = [
        _leaders((row for row in done if row.job == job), goal)
        for job, goal in goals.items()
        if goal
    ]
    best = (row for rank in itertools.zip_longest(*leaders) for row in rank if row)
    running = (row for row in rows if row.state == "running")
    # Ordering by reversed bits halves the gaps on each pass, and holds still as a run grows.
    spread = sorted(rows, key=lambda row: f"{row.number:032b}"[::-1])
    return list(dict.fromkeys(itertools.chain(best, running, spread)))


def _leaders(rows: Iterable[TrialRow], goal: str) -> list[TrialRow]:
    return sorted(rows, key=lambda row: row.value, reverse=goal == "maximize")[:_BEST]
