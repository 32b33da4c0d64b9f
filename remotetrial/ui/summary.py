"""What a run says when it ends: the counts, the best trial, and why trials failed."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from ..record import Reader
from ..record.rows import TrialRow, likeness
from .text import count_text, counts_text, duration_text, parameters_text, value_text

_MOST_CAUSES = 3
_LOG_LINES = 10


def exit_status(reader: Reader) -> int:
    counts = reader.counts()
    if not counts["failed"]:
        return 0
    is_over = reader.meta("state") != "stopped"
    return 1 if is_over and not (counts["succeeded"] or counts["pruned"]) else 3


def summary(reader: Reader, seconds: float | None) -> Iterator[str]:
    """`seconds` is None if there was nothing to do."""
    run, state, counts = reader.meta("id"), reader.meta("state"), reader.counts()
    if seconds is None:
        ending = "had ended already, so there is nothing to do"
    elif state == "stopped":
        counts["waiting"] += reader.undrawn()
        ending = f"stopped after {duration_text(seconds)}"
    else:
        ending = f"ended after {duration_text(seconds)}"
    yield f"Run {run} {ending}: {counts_text(counts)}."
    if best := reader.best():
        yield f"Best: trial {best.number}, value {value_text(best.value)}"
        if best.parameters:
            yield f"  {parameters_text(best.parameters)}"
    machines = (reader.meta("live") or {}).get("machines", ())
    if names := [each["name"] for each in machines if each["state"] in ("failed", "unreachable")]:
        yield f"Left out: {', '.join(names)}. `remotetrial doctor` names the fix."
    yield from _without_value(reader, counts["succeeded"])
    if counts["succeeded"] > 1 and _lacks_a_goal(reader):
        yield "To be told the best trial, set `goal` to `maximize` or `minimize`."
    if state == "stopped":
        yield f"Carry on with: remotetrial resume {run}"
    elif counts["failed"] and seconds is None:
        yield f"To run the failed ones again: remotetrial resume {run} --retry-failed"


def _lacks_a_goal(reader: Reader) -> bool:
    job = reader.main_job()
    if job is None or reader.goal(job):
        return False
    return any(row.value is not None for row in reader.trials(job, "succeeded"))


def _without_value(reader: Reader, succeeded: int) -> Iterator[str]:
    """Only where the config expects values."""
    job = reader.main_job()
    keys = {} if job is None else reader.jobs()[job]["config"]
    if not keys.keys() & {"goal", "metric_pattern", "metric_file"}:
        return
    empty = [row for row in reader.trials(job, "succeeded") if row.value is None]
    if not empty or (empty[0].metrics and "goal" not in keys):
        return
    source = next((key for key in ("metric_pattern", "metric_file") if key in keys), None)
    key = "metric" if empty[0].metrics else source
    fix = f"Check `{key}` against" if key else "Call `remotetrial.report(value)`. See"
    some = f"{count_text(len(empty), 'trial')} succeeded with no"
    who = "No trial has a" if len(empty) == succeeded else some
    yield f"{who} value. {fix}: remotetrial logs {reader.meta('id')} {empty[0].number}"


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
            whole = f"remotetrial logs {reader.meta('id')} {first.number}"
            yield f"  The whole log: {whole}{f' --rank {rank}' if rank else ''}"
    if rest := sum(map(len, ranked[_MOST_CAUSES:])):
        yield f"{rest} more failed in other ways. `remotetrial export` has each reason."
