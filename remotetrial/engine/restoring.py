"""Takes up the trials, attempts and searches that a run's journal holds as unfinished."""

from __future__ import annotations

from ..record.rows import TrialRow
from .groups import GroupSpec
from .live_run import LiveRun


def restore(run: LiveRun) -> None:
    """Call it once the groups and the machines are known."""
    reader, trials = run.record.reader, run.trials
    open_attempts = reader.attempts(open_only=True)
    sent = {*run.book.rows, *(attempt.trial for attempt in open_attempts)}
    untouched: list[TrialRow] = []
    for state in ("running", "waiting"):
        for row in reader.trials(state=state):
            group = run.groups[row.group]
            if row.number not in sent and _only_waits(group.spec, row):
                untouched.append(row)
            else:
                trials.adopt(group, row)
    for attempt in open_attempts:
        if run.book.holder(attempt.trial):  # it was waiting to leave that reserve
            run.record.journal.drop_attempt(attempt)
            continue
        for place in attempt.places:
            run.fleet.expect(place["machine"])
        run.attempts.restore(trials.unfinished[attempt.trial], attempt)
    run.reserves.restore()
    restored = sorted(trials.unfinished.values(), key=lambda trial: trial.row.number)
    for group in run.groups.values():
        if group.spec.search:
            run.begin_search(group, [trial for trial in restored if trial.group is group])
    for trial in restored:
        if trial.group.spec.transient:
            trials.stop(trial, "cancelled", "the program that submitted it has ended")
            continue
        is_continuing = trial.row.attempts or trial.row.parent is not None
        if is_continuing and not (trial.attempt and trial.attempt.has_begun):
            trials.restore_home(trial)
        if trial.attempt is None:
            trials.queue(trial, urgent=trial.group.spec.search is not None)
    for row in untouched:
        trials.line_up(run.groups[row.group], row)


def _only_waits(spec: GroupSpec, row: TrialRow) -> bool:
    """Whether it is a pool's trial that needs nothing but its place in the backlog."""
    return not (spec.search or spec.job or spec.transient or row.attempts or row.stop)
