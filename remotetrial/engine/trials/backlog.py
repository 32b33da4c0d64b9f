"""Submitted trials that wait their turn behind many others, each with settings of its own.

Every group with a waiting trial is prepared on each machine, and weighed in each decision. So only
the first few groups are let through, and the cost of a submit does not grow with the queue.
"""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator

import attrs

from ..groups import Group
from .states import Trial

_MOST_GROUPS = 16  # let through in each line


@attrs.define
class _Line:
    held: OrderedDict[Trial, None] = attrs.Factory(OrderedDict)
    let_through: dict[Group, set[Trial]] = attrs.Factory(dict)  # and not yet started


class Backlog:
    """Trials of about the same size share a line, so a small one never waits behind large ones."""

    def __init__(self) -> None:
        self._most_groups: float = _MOST_GROUPS
        self._by_size = defaultdict[Hashable, _Line](_Line)
        self._line_of: dict[Trial, _Line] = {}

    def holds(self, trial: Trial) -> bool:
        return trial in self._line_of and trial in self._line_of[trial].held

    def add(self, trial: Trial) -> Iterator[Trial]:
        """Gives the trials that may now go to the scheduler."""
        needs = trial.request
        size = needs.gpus, needs.cpus, needs.nodes, (needs.gpu_memory or 0).bit_length()
        line = self._line_of[trial] = self._by_size[size]
        line.held[trial] = None
        return self._due(line)

    def remove(self, trial: Trial) -> Iterator[Trial]:
        """For one that has a slot, or has ended. Gives the trials that may take its place."""
        if (line := self._line_of.pop(trial, None)) is None:
            return iter(())
        if trial in line.held:
            del line.held[trial]
        else:
            line.let_through[trial.group].remove(trial)
            if not line.let_through[trial.group]:
                del line.let_through[trial.group]
        return self._due(line)

    def give_way(self) -> Iterator[Trial]:
        """From now on nothing is held back."""
        self._most_groups = math.inf
        return (trial for line in self._by_size.values() for trial in self._due(line))

    def _due(self, line: _Line) -> Iterator[Trial]:
        while trial := next(iter(line.held), None):
            if trial.group not in line.let_through and len(line.let_through) >= self._most_groups:
                return
            del line.held[trial]
            line.let_through.setdefault(trial.group, set()).add(trial)
            yield trial
