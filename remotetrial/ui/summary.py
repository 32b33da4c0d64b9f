"""What a run says when it ends: the counts, the best trial, and why trials failed."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from ..record import Reader
from ..record.rows import TrialRow
from .text import counts_text, duration_text, parameters_text, value_text

_MOST_CAUSES = 3
_LOG_LINES = 10


def exit_status(reader: Reader) -> int:
    counts = reader.counts()
    if not counts["failed"]:
        return 0
    return 3 if counts["succeeded"] or counts["pruned"] else 1


def summary(reader: Reader, seconds: float) -> Iterator[str]:
    run, state = reader.meta("id"), reader.meta("state")
    yield from _failures(reader)
    ending = "stopped after" if state == "stopped" else "ended after"
    yield f"Run {run} {ending} {duration_text(seconds)}: {counts_text(reader.counts())}."
    if best := reader.best():
        yield f"Best: trial {best.number}, value {value_text(best.value)}"
        if best.parameters:
            yield f"  {parameters_text(best.parameters)}"
    if state == "stopped":
        yield f"Carry on with: remotetrial resume {run}"


def _failures(reader: Reader) -> Iterator[str]:
    """Failures that differ only in their numbers are shown as one."""
    causes: defaultdict[str, list[TrialRow]] = defaultdict(list)
    for row in reader.trials(state="failed"):
        causes[f"{row.exit_code} {re.sub(r'[0-9.]+', '', row.reason or '')}"].append(row)
    ranked = sorted(causes.values(), key=len, reverse=True)
    for first, *others in ranked[:_MOST_CAUSES]:
        where = f" on {first.machine}" if first.machine else ""
        alike = f" (and {len(others)} more like it)" if others else ""
        yield f"Trial {first.number} failed{where}{alike}: {first.reason}"
        if first.parameters:
            yield f"  {parameters_text(first.parameters)}"
        rank = re.match(r"rank ([1-9]\d*) ", first.reason or "")
        if log := reader.folder.log_tail(first.number, _LOG_LINES, int(rank[1]) if rank else 0):
            yield textwrap.indent(log, "  | ")
            whole = f"remotetrial logs {reader.meta('id')} {first.number}"
            yield f"  The whole log: {whole}{f' --rank {rank[1]}' if rank else ''}"
    if rest := sum(map(len, ranked[_MOST_CAUSES:])):
        yield f"{rest} more failed in other ways. `remotetrial export` has each reason."
