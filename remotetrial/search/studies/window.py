"""An Optuna storage in memory that can forget trials, which keeps a study's cost flat."""

from __future__ import annotations

import copy
from collections.abc import Container, Sequence
from datetime import datetime
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from ...model.results import State
from ..parts import has_ended, usable


def optuna_state(state: State, value: float | None) -> TrialState:
    if not has_ended(state):
        return TrialState.RUNNING
    if state == "pruned":
        return TrialState.PRUNED
    return TrialState.FAIL if usable(state, value) is None else TrialState.COMPLETE


def blank_trial(number: int) -> FrozenTrial:
    return FrozenTrial(
        number=number,
        trial_id=number,
        state=TrialState.RUNNING,
        value=None,
        datetime_start=datetime.now(),
        datetime_complete=None,
        params={},
        distributions={},
        user_attrs={},
        system_attrs={},
        intermediate_values={},
    )


class Window(InMemoryStorage):
    """Holds one study for one thread. A trial's id and number are its point's index.

    The owner adds, changes and removes `trials` directly. `ask` creates number `asking`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.trials: dict[int, FrozenTrial] = {}
        self.asking = 0

    def create_new_trial(self, study_id: int, template_trial: FrozenTrial | None = None) -> int:
        self.trials[self.asking] = blank_trial(self.asking)
        return self.asking

    def get_trial_id_from_study_id_trial_number(self, study_id: int, trial_number: int) -> int:
        return trial_number

    def get_trial(self, trial_id: int) -> FrozenTrial:
        return self.trials[trial_id]

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        return BaseStorage.get_best_trial(self, study_id)

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        trials = [each for each in self.trials.values() if states is None or each.state in states]
        return copy.deepcopy(trials) if deepcopy else trials

    def set_trial_param(
        self,
        trial_id: int,
        param_name: str,
        param_value_internal: float,
        distribution: BaseDistribution,
    ) -> None:
        trial = self.trials[trial_id]
        trial.params[param_name] = distribution.to_external_repr(param_value_internal)
        trial.distributions[param_name] = distribution

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        # On a copy: successive halving would count a trial twice if the list it holds changed.
        trial = self.trials[trial_id] = copy.copy(self.trials[trial_id])
        trial.system_attrs = {**trial.system_attrs, key: value}

    def set_trial_state_values(
        self, trial_id: int, state: TrialState, values: Sequence[float] | None = None
    ) -> bool:
        trial = self.trials[trial_id]
        trial.state, trial.datetime_complete = state, datetime.now()
        if values is not None:
            trial.values = values
        return True
