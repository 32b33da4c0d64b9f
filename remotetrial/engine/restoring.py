"""Takes up the trials, attempts and searches that a run's journal holds as unfinished."""

from __future__ import annotations

from .live_run import LiveRun


def restore(run: LiveRun) -> None:
    """Call it once the groups and the machines are known."""
    reader, trials = run.record.reader, run.trials
    for state in ("running", "waiting"):
        for row in reader.trials(state=state):
            trials.adopt(run.groups[row.group], row)
    for attempt in reader.attempts(open_only=True):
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
