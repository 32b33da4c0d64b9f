"""Notices a search that cannot work: its trials all fail the same way, or none gives a value."""

from __future__ import annotations

import collections
from collections.abc import Mapping

from ..record.rows import TrialRow, likeness
from .groups import Group
from .trials.states import Trial
from .trials.tally import missing_objective

_ENOUGH = 10  # trials with no success, or with no value, that end the search


class FailureWatch:
    """`counts` are the search's ended trials by state, and `hints` are for a missing metric."""

    def __init__(
        self, group: Group, run: str, counts: collections.Counter[str], hints: Mapping[int, str]
    ) -> None:
        self.has_value = False  # some trial gave a number for every objective
        self._group = group
        self._run = run
        self._counts = counts
        self._hints = hints
        self._failures = collections.Counter[str]()  # by the likeness of their reasons
        self._without_value = 0  # like the failures, only those since this process began

    def judge(self, trial: Trial, earlier: str | None) -> str | None:
        """Why to give up now that `trial` has ended, and what to do. `earlier` is the last why."""
        row = trial.row
        missing = None if row.value is None else missing_objective(self._group.spec, row)
        lacks_value = trial.lacks_metric or (row.state == "succeeded" and missing is not None)
        self._without_value += lacks_value
        self.has_value |= row.state == "succeeded" and not lacks_value
        if self._counts["succeeded"] or self._counts["pruned"]:
            return self._no_values(lacks_an_objective=bool(missing))
        return (self._same_failure(row) if row.state == "failed" else None) or earlier

    def _no_values(self, *, lacks_an_objective: bool) -> str | None:
        search, count = self._group.spec.search, self._counts["succeeded"]
        if not (search and search.goal) or self.has_value or self._without_value < _ENOUGH:
            return None
        if self._group.number in self._hints and not lacks_an_objective:
            return f"none of {count} trials gave a value.\n{self._hints[self._group.number]}"
        return f"none of {count} trials gave a number for every name in `goal`."

    def _same_failure(self, row: TrialRow) -> str | None:
        self._failures[likeness(row.reason)] += 1
        repeats = search.criteria.repeats if (search := self._group.spec.search) else 1
        enough = max(_ENOUGH, 3 * repeats)  # so that they are not all of one bad point
        if len(self._failures) > 1 or self._failures.total() < enough:
            return None
        return (
            f"all {self._counts['failed']} trials failed the same way: {row.reason}\n"
            f"Fix it, then `remotetrial resume {self._run} --retry-failed`."
        )
