"""Puts a trial's value, its warnings and the cause of a missing value into its row."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ..record.rows import TrialRow
from .jobs import JobSpec
from .tally import Tally

RUN = "run"
"""The source of a warning about how the trial ran, and not about how its value was read."""

_MOST_WARNINGS = 12
_MOST_NAMES = 20


def fill_in(row: TrialRow, tally: Tally, warnings: Iterable[Sequence[str]]) -> None:
    """Each of `warnings` is a source and a text."""
    row.value, row.metrics = tally.outcome()
    sources = {text: source for source, text in warnings if source != "choice"}
    if doubt := tally.doubt():
        sources[doubt] = "choice"
    row.warnings = [[source, text] for text, source in sources.items()][:_MOST_WARNINGS] or None


def why_no_value(spec: JobSpec, tally: Tally) -> str | None:
    """None if it has a value, or if nobody asked for one."""
    if chosen := tally.chosen():
        return None if math.isfinite(chosen.number) else f"it reported {chosen.number}"
    if not spec.needs_value:
        return None
    if tally.names and spec.search and (spec.metric or spec.search.goal):
        found = f"no number named `{spec.metric}`" if spec.metric else "several numbers"
        names = ", ".join(list(tally.names)[:_MOST_NAMES])
        return f"it reported {found}. Set `metric` to one of: {names}"
    causes = []
    if spec.trial.metric_pattern:
        causes.append("no line of its output gave a number for `metric_pattern`")
    if spec.trial.metric_file:
        causes.append(f"`metric_file` ({spec.trial.metric_file}) gave no number")
    if spec.function:
        causes.append("its function returned no number")
    if tally.names:
        return None
    return ", and ".join(causes) or "it reported nothing, and nothing says where to find its metric"
