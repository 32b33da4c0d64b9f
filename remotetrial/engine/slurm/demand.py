"""How many trials wait for a machine."""

from __future__ import annotations

from collections import Counter

from ...scheduler import Scheduler


def unserved(scheduler: Scheduler) -> dict[int, int]:
    """By job, how many more trials would start if the machines had room."""
    wanted: Counter[int] = Counter()
    for demand in scheduler._demands._all.values():
        wanted[demand.group] += demand.count
    allowed = {job: int(min(count, scheduler._fleet.room(job))) for job, count in wanted.items()}
    return {job: count for job, count in allowed.items() if count > 0}
