"""Knowing when further Slurm jobs would be of no use, so that we do not ask for ever."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from ...scheduler import Scheduler
from ..jobs import Job
from .allocation import Allocation, Node
from .sizes import Size

TRIES = 3


class Prospects:
    """Keeps, for each of the run's jobs that the cluster cannot serve, the reason."""

    def __init__(self) -> None:
        self.refused: dict[int, str] = {}
        self.accepted: set[Size] = set()  # if one of these is refused, the settings are not why
        self._proven: set[int] = set()
        self._misfits: Counter[int] = Counter()
        self._barren = 0

    def judge(self, allocation: Allocation, jobs: Mapping[int, Job], scheduler: Scheduler) -> None:
        """Notes whether it turned out able to run the trials that it is large enough for."""
        nodes = allocation.nodes
        if allocation.leaving or not nodes or any(node.state != "up" for node in nodes):
            return
        for number, job in jobs.items():
            if number in allocation.judged or not allocation.size.holds(job.request):
                continue
            misfits = (scheduler.misfit(node.name, job.request) for node in nodes)
            if misfit := next(filter(None, misfits), None):
                allocation.judged.add(number)
                allocation.unfit.add(number)
                self._misfit(number, misfit)
            elif all(_is_ready(node, job) for node in nodes):
                allocation.judged.add(number)
                self._suited(number)

    def _suited(self, job: int) -> None:
        self._proven.add(job)
        self._barren = self._misfits[job] = 0
        self.refused.pop(job, None)

    def _misfit(self, job: int, reason: str) -> None:
        """Where another allocation did suit, only this node may be at fault."""
        self._misfits[job] += 1
        if job not in self._proven or self._misfits[job] >= TRIES:
            self.refused[job] = reason

    def barren(self, jobs: Iterable[int], reason: str) -> None:
        """An allocation ended before it was ready for any trial."""
        self._barren += 1
        if self._barren >= TRIES:
            self._barren = 0
            self.refuse(jobs, f"{TRIES} jobs in a row were of no use. The last time, {reason}")

    def refuse(self, jobs: Iterable[int], reason: str) -> None:
        self.refused.update(dict.fromkeys(jobs, reason))

    def none_for(self, jobs: Collection[int]) -> str | None:
        """Why none of these can be served. Other jobs, if they return, get a new chance."""
        self.refused = {job: why for job, why in self.refused.items() if job in jobs}
        if jobs and len(self.refused) == len(jobs):
            return " ".join(dict.fromkeys(self.refused.values()))
        return None


def _is_ready(node: Node, job: Job) -> bool:
    return bool(node.ready.get(job.number) and (node.reading or job.request.gpus == 0))
