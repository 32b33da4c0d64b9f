"""Attempts as the engine holds them, made without a run."""

from remotetrial.config.settings import EnvironmentSettings, TrialSettings
from remotetrial.engine.groups import Group, GroupSpec
from remotetrial.engine.trials.states import Attempt, Part, Trial
from remotetrial.engine.trials.tally import Tally
from remotetrial.record.rows import AttemptRow, TrialRow


def new_trial(number=0, settings=None, **spec):
    trial = TrialSettings(**settings or {})
    group = Group(1, GroupSpec(trial=trial, environment=EnvironmentSettings(), **spec))
    return Trial(TrialRow(number, 1, {}), group)


def new_attempt(trial, *machines, uuids=(), started=0.0):
    trial.row.attempts += 1
    places = [{"machine": each, "uuids": list(uuids), "cap": 1} for each in machines]
    row = AttemptRow(trial.row.number, trial.row.attempts, places, started)
    attempt = trial.attempt = Attempt(trial, row, Tally(None, "last"))
    attempt.parts = [Part(attempt, each) for each in machines]
    return attempt
