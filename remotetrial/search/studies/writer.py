"""Writes trials into the database that `storage` names."""

from __future__ import annotations

import os
import re
import urllib.parse

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from ...config.settings import SearchSettings
from ...errors import ConfigError
from ...model.secrets import variable_in
from ..parts import MirroredTrial, has_ended, usable
from .columns import Columns
from .window import blank_trial, optuna_state

_METRIC_NAMES = "study:metric_names"  # where `Study.set_metric_names` keeps them
_STEPS = range(2**31)  # what the database's column holds


def _resolve(storage: str) -> str:
    if (variable := variable_in(storage)) is None:
        return storage
    if not os.environ.get(variable):
        raise ConfigError(f"`storage`: the variable {variable} is not set. Export the URL in it.")
    return os.environ[variable]


def _cause(error: BaseException, url: str) -> str:
    """The first line of the deepest error, without the URL's password or any part of it."""
    while error.__cause__ is not None:
        error = error.__cause__
    text = str(error).replace(url, "the URL")
    passwords = re.findall(r"^(?:[^:]*://)?[^:/]*:(.*)@", url, re.DOTALL)
    passwords += re.findall(r"(?i)(?:password|passwd|pwd|secret|token)=([^&;]+)", url)
    # An `@` or `/` that was not escaped makes the parser take a piece for the host or the port.
    pieces = {piece for each in passwords for piece in (each, *re.split(r"[@/:?]", each)) if piece}
    for piece in sorted(pieces | set(map(urllib.parse.unquote, pieces)), key=len, reverse=True):
        text = text.replace(piece, "***")
    return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _values(row: MirroredTrial) -> list[float] | None:
    value = usable(row.state, row.value)
    return None if value is None else [value, *row.others]


class Writer:
    """Writes trials into an Optuna storage.

    A stored trial cannot be reopened, so a point that runs again gets another.
    The user attributes `index` and `state` tie each to its point.
    """

    def __init__(self, settings: SearchSettings, name: str) -> None:
        self._url = _resolve(settings.storage or "")
        self._columns = Columns(settings.space)
        self._open: dict[int, int] = {}  # a point's index to its trial's id
        self._stored: dict[int, str] = {}  # the states that an earlier part of the run left
        objectives = dict(settings.criteria.objectives)
        goals = [*objectives.values()] or [settings.direction or "minimize"]
        try:
            self._storage = RDBStorage(self._url)
            optuna.create_study(
                storage=self._storage, study_name=name, directions=goals, load_if_exists=True
            )
            self._study = self._storage.get_study_id_from_name(name)
            if objectives:
                self._storage.set_study_system_attr(self._study, _METRIC_NAMES, list(objectives))
            for trial in self._storage.get_all_trials(self._study, deepcopy=False):
                self._take_up(trial)
        except Exception as error:
            fix = (
                "Install the database's driver."
                if isinstance(error, ImportError)
                else "Give the URL of a database that you can write, such as `sqlite:///study.db`."
            )
            # Not chained: the original's text may hold the password.
            raise ConfigError(
                f"`storage` cannot be opened: {_cause(error, self._url)}. {fix}"
            ) from None

    def _take_up(self, trial: FrozenTrial) -> None:
        if (index := trial.user_attrs.get("index")) is None:
            return
        if trial.state.is_finished():
            self._stored[index] = trial.user_attrs.get("state", "")
        else:
            self._open[index] = self._storage.get_trial_id_from_study_id_trial_number(
                self._study, trial.number
            )

    def write(self, row: MirroredTrial) -> str | None:
        """Returns the cause if it could not be written. Writing a row again is safe."""
        index = row.point.index
        try:
            if index in self._open:
                self._update(self._open[index], row)
            elif self._stored.get(index) != row.state:
                self._open[index] = self._storage.create_new_trial(self._study, self._trial(row))
        except optuna.exceptions.UpdateFinishedTrialError:
            pass  # someone has ended it from the dashboard
        except Exception as error:
            return _cause(error, self._url)
        if has_ended(row.state):
            self._open.pop(index, None)
            self._stored.pop(index, None)
        return None

    def _trial(self, row: MirroredTrial) -> FrozenTrial:
        trial = blank_trial(row.point.index)
        trial.params, trial.distributions = self._columns.describe(row.point.parameters)
        trial.intermediate_values = {step: value for step, value in row.reports if step in _STEPS}
        trial.user_attrs = {"index": row.point.index, "state": row.state}
        trial.state, trial.values = optuna_state(row.state, row.value), _values(row)
        trial.datetime_start, trial.datetime_complete = row.began, row.ended
        return trial

    def _update(self, trial_id: int, row: MirroredTrial) -> None:
        for step, report in row.reports:
            if step in _STEPS:
                self._storage.set_trial_intermediate_value(trial_id, step, report)
        if has_ended(row.state):
            self._storage.set_trial_user_attr(trial_id, "state", row.state)
            self._storage.set_trial_state_values(
                trial_id, optuna_state(row.state, row.value), _values(row)
            )

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()
