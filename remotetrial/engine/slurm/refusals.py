"""Notes the groups for which further Slurm jobs would be of no use, so that asking stops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from ...scheduler import Scheduler
from ..groups import Group
from .allocation import Allocation, NodeHost
from .sizes import Size

TRIES = 3


class Refusals:
    """Keeps, for each group that the cluster cannot serve, the reason."""

    def __init__(self) -> None:
        self.refused: dict[int, str] = {}
        self.accepted: set[Size] = set()  # if one of these is refused, the settings are not why
        self._proven: set[int] = set()
        self._misfits: Counter[int] = Counter()
        self._useless = 0

    def judge(
        self, allocation: Allocation, groups: Mapping[int, Group], scheduler: Scheduler
    ) -> None:
        """Notes whether it turned out able to run the trials that it is large enough for."""
        nodes = allocation.nodes
        if allocation.leaving or not nodes or any(not node.is_up for node in nodes):
            return
        for number, group in groups.items():
            if number in allocation.judged or not allocation.size.holds(group.request):
                continue
            misfits = (scheduler.misfit(node.name, group.request) for node in nodes)
            if misfit := next(filter(None, misfits), None):
                allocation.judged.add(number)
                allocation.unfit.add(number)
                self._misfit(number, misfit)
            elif all(_is_ready(node, group) for node in nodes):
                allocation.judged.add(number)
                self._suited(number)

    def _suited(self, group: int) -> None:
        self._proven.add(group)
        self._useless = self._misfits[group] = 0
        self.refused.pop(group, None)

    def _misfit(self, group: int, reason: str) -> None:
        """Where another allocation did suit, only this node may be at fault."""
        self._misfits[group] += 1
        if group not in self._proven or self._misfits[group] >= TRIES:
            self.refused[group] = reason

    def useless(self, groups: Iterable[int], reason: str) -> None:
        """An allocation ended before it was ready for any trial."""
        self._useless += 1
        if self._useless >= TRIES:
            self._useless = 0
            self.refuse(groups, f"{TRIES} jobs in a row were of no use. The last time, {reason}")

    def refuse(self, groups: Iterable[int], reason: str) -> None:
        self.refused.update(dict.fromkeys(groups, reason))

    def none_for(self, groups: Collection[int]) -> str | None:
        """Why none of these can be served. Other groups, if they return, get a new chance."""
        self.refused = {group: why for group, why in self.refused.items() if group in groups}
        if groups and len(self.refused) == len(groups):
            return " ".join(dict.fromkeys(self.refused.values()))
        return None


def _is_ready(node: NodeHost, group: Group) -> bool:
    return bool(node.ready.get(group.number) and (node.reading or group.request.gpus == 0))
