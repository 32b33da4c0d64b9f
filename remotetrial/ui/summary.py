"""What a run says when it ends: the counts, the best trial, and why trials failed."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from ..model.results import Result
from ..model.wording import count_text, duration_text
from ..record import Reader
from ..record.rows import TrialRow, gist, likeness
from .text import counts_text, parameters_text, schedule_lines
from .verdict import verdict_lines

_MOST_CAUSES = 3
_LOG_LINES = 10


def summary(reader: Reader, seconds: float | None) -> Iterator[str]:
    """`seconds` is None if there was nothing to do."""
    run, state, counts = reader.meta.id, reader.meta.state, reader.counts()
    if seconds is None:
        ending = "had ended already, so no trial is left to run"
    elif state == "stopped":
        counts["waiting"] += reader.undrawn()
        ending = f"stopped after {duration_text(seconds)}"
    else:
        ending = f"ended after {duration_text(seconds)}"
    yield f"Run {run} {ending}: {counts_text(counts)}."
    yield from verdict_lines(reader, best := reader.best())
    if best:
        steps = [(row.number, row.parameters) for row in reader.ancestry(best.number)]
        if lines := schedule_lines(steps):
            yield f"  Its schedule, in {len(steps)} generations:"
            yield from (f"    {line}" for line in lines)
    yield from other_warnings(reader, best)
    if reader.meta.versions[1:] and len(codes := set(reader.code_versions().values())) > 1:
        yield f"Its trials ran {len(codes)} versions of the code. `remotetrial results` says which."
    machines = reader.meta.live["machines"]
    if names := [each["name"] for each in machines if each["state"] in ("failed", "unreachable")]:
        yield f"Left out: {', '.join(names)}. `remotetrial doctor` names the fix."
    yield from _without_value(reader, counts["succeeded"])
    if counts["succeeded"] > 1 and _lacks_a_goal(reader):
        yield "To be told the best trial, set `goal` to `maximize` or `minimize`."
    if state == "stopped":
        yield f"Carry on with: remotetrial resume {run}"
    elif counts["failed"] and seconds is None and _can_retry(reader):
        yield f"To run the failed ones again: remotetrial resume {run} --retry-failed"


def _can_retry(reader: Reader) -> bool:
    groups = reader.groups()
    return not all(groups[row.group]["transient"] for row in reader.trials(state="failed"))


def _lacks_a_goal(reader: Reader) -> bool:
    group = reader.main_group()
    if group is None or reader.goal(group):
        return False
    return any(row.value is not None for row in reader.trials(group, "succeeded"))


def other_warnings(reader: Reader, best: Result | None) -> Iterator[str]:
    """Those that the best trial does not share. A doubtful trial may be the one that is best."""
    shown = set(map(gist, best.warnings if best else ()))
    kinds: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for row in reader.doubted():
        for text in row.warning_texts:
            if gist(text) not in shown:
                kinds[gist(text)].append((row.number, text))
    for (number, text), *others in list(kinds.values())[:_MOST_CAUSES]:
        yield f"Warning for trial {number}{f' and {len(others)} more' if others else ''}: {text}"
    if len(kinds) > _MOST_CAUSES:
        yield "There are more warnings. `remotetrial export` has each trial's."


def _without_value(reader: Reader, succeeded: int) -> Iterator[str]:
    """Such a trial has a `reason` only where the config expects values."""
    group = reader.main_group()
    rows = () if group is None else reader.trials(group, "succeeded")
    if empty := [row for row in rows if row.value is None and row.reason]:
        some = f"{count_text(len(empty), 'trial')} succeeded with no"
        who, first = "No trial has a" if len(empty) == succeeded else some, empty[0]
        yield f"{who} value. Trial {first.number}: {first.reason}."
        yield f"  Its log: remotetrial logs {reader.meta.id} {first.number}"


def failures(reader: Reader) -> Iterator[str]:
    """Failures that differ only in their numbers are shown as one."""
    causes: defaultdict[str, list[TrialRow]] = defaultdict(list)
    for row in reader.trials(state="failed"):
        causes[f"{row.exit_code} {likeness(row.reason)}"].append(row)
    ranked = sorted(causes.values(), key=len, reverse=True)
    for first, *others in ranked[:_MOST_CAUSES]:
        where = f" on {first.machine}" if first.machine else ""
        alike = f" (and {len(others)} more like it)" if others else ""
        yield f"Trial {first.number} failed{where}{alike}: {first.reason}"
        if first.parameters:
            yield f"  {parameters_text(first.parameters)}"
        rank = first.rank or 0
        if log := reader.folder.log_tail(first.number, _LOG_LINES, rank):
            yield textwrap.indent(log, "  | ")
            whole = f"remotetrial logs {reader.meta.id} {first.number}"
            yield f"  The whole log: {whole}{f' --rank {rank}' if rank else ''}"
    if rest := sum(map(len, ranked[_MOST_CAUSES:])):
        yield f"{rest} more failed in other ways. `remotetrial export` has each reason."
