"""An attempt's reports, and the one value that they add up to."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ...model.points import metric_in
from ...record.rows import ReportRow, TrialRow
from ...runner.metrics.choosing import FILE_SOURCES, Chooser, Measure, finite
from ...runner.metrics.reports import is_number
from ...runner.protocol import Doubt, Entry
from ..groups import GroupSpec

_NAMES_SHOWN = 20
_MOST_WARNINGS = 12
RUN = "run"  # the source of a warning about how a trial ran, and not about how it was read
CHECKPOINT = "checkpoint"  # that of one about how it began, which later attempts keep


class Tally(Chooser):
    """A chooser whose reports are the journal's rows."""

    position = 0  # where the latest ends in the attempt's stream

    @classmethod
    def of(cls, spec: GroupSpec, rows: Iterable[ReportRow] = ()) -> Tally:
        """`rows` are from the journal, where None stands for a number that was not finite."""
        tally = cls(spec.goal, spec.trial.summary, spec.metric)
        for row in rows:
            sent = {k: math.nan if v is None else v for k, v in (row.metrics or {}).items()}
            value = sent or (math.nan if row.value is None else row.value)
            entry = Entry(value=value, step=row.step, final=row.final)
            if row.source:
                entry["source"] = row.source
            tally._add(row, entry)
            if row.position < 0 and row.source in FILE_SOURCES:  # its file is read from the start
                tally._steps[row.source] = 0
        return tally

    def add(
        self, entry: Entry, trial: int, attempt: int, position: int
    ) -> tuple[ReportRow, Measure | None]:
        """Takes a report as a machine sent it. Gives its row, and its number that counts."""
        sent, source = entry["value"], entry.get("source")
        row = ReportRow(
            trial=trial,
            attempt=attempt,
            position=position,
            step=self.step_of(entry),
            value=finite(sent) if is_number(sent) else None,
            metrics=None if is_number(sent) else finite(sent),
            final=entry.get("final", False),
            source=source,
        )
        return row, self._add(row, entry)

    def _add(self, row: ReportRow, entry: Entry) -> Measure | None:
        """Sets the row's `value` to the number that counts in it."""
        self.position, counted = row.position, self.take(entry)
        if row.metrics:
            row.value = counted and finite(counted.number)
        return counted


def fill_in(spec: GroupSpec, row: TrialRow, tally: Tally, warnings: Iterable[Doubt]) -> None:
    """Puts the trial's value and warnings into its row."""
    row.value, row.metrics = tally.outcome()
    sources = {text: source for source, text in warnings if source != "choice"}
    if doubt := tally.doubt():
        sources[doubt] = "choice"
    if row.value is not None and (missing := missing_objective(spec, row)):
        sources[missing] = "choice"
    row.warnings = [[source, text] for text, source in sources.items()][:_MOST_WARNINGS] or None


def missing_objective(spec: GroupSpec, row: TrialRow) -> str | None:
    for name, _ in spec.search.criteria.objectives[1:] if spec.search else ():
        if metric_in(row.metrics, name) is None:
            names = ", ".join(list(row.metrics or ())[:_NAMES_SHOWN]) or "no names"
            return (
                f"it gave no finite number for `{name}`, which `goal` names, so it is on no front "
                f"and teaches the sampler nothing. It reported: {names}."
            )
    return None


def why_no_value(spec: GroupSpec, tally: Tally) -> str | None:
    """None if it has a value, or if nobody asked for one."""
    if chosen := tally.chosen():
        return None if math.isfinite(chosen.number) else f"it reported {chosen.number}"
    if not spec.needs_value:
        return None
    if tally.names and (spec.metric or spec.goal):
        found = f"no number named `{spec.metric}`" if spec.metric else "several numbers"
        names = ", ".join(list(tally.names)[:_NAMES_SHOWN])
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
