"""Attempts as the engine holds them, made without a run."""

from remotetrial.engine.jobs import Job, JobSpec
from remotetrial.engine.tally import Tally
from remotetrial.engine.trial import Attempt, Part, Trial
from remotetrial.model.settings import EnvironmentSettings, TrialSettings
from remotetrial.record.rows import AttemptRow, TrialRow


def new_trial(number=0, settings=None, **spec):
    trial = TrialSettings(**settings or {})
    job = Job(1, JobSpec(trial=trial, environment=EnvironmentSettings(), **spec))
    return Trial(TrialRow(number, 1, {}), job)


def new_attempt(trial, *machines, uuids=(), started=0.0):
    trial.row.attempts += 1
    places = [{"machine": each, "uuids": list(uuids), "cap": 1} for each in machines]
    row = AttemptRow(trial.row.number, trial.row.attempts, places, started)
    attempt = trial.attempt = Attempt(trial, row, Tally(None, "last"))
    attempt.parts = [Part(attempt, each) for each in machines]
    return attempt
