"""An Optuna pruner with its study, which holds reports and no parameters."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable

import optuna
from optuna.pruners import HyperbandPruner, PatientPruner, SuccessiveHalvingPruner

from ...config.algorithms import Algorithm
from ...model.ranking import Goal
from ...model.results import State
from ...runner.protocol import PruneRule
from ..parts import loss, usable
from ..rules import prune_rule
from .catalog import blamed_on, make_pruner
from .window import Window, blank_trial, optuna_state

# These note on each trial which rungs it passed, so a resumed run must ask them again.
_TAKE_NOTES = (HyperbandPruner, PatientPruner, SuccessiveHalvingPruner)


class PrunerStudy:
    """An Optuna pruner with its study.

    Keeps the latest `remembered` trials that gave a value, and as many of the others.
    """

    def __init__(self, pruner: Algorithm, goal: Goal | None, seed: int, remembered: int) -> None:
        self._algorithm, self._goal, self._remembered = pruner, goal, remembered
        self._name = str(seed)  # Hyperband picks a trial's bracket by the study's name
        # Step 0 is often measured before any training. A default `n_warmup_steps` of 1 would
        # spare it too, but would move the checks of `interval_steps: 10` to steps 1, 11 and 21.
        self._spares_step_0 = pruner.name != "threshold" and "n_warmup_steps" not in pruner.options
        with blamed_on("pruner", pruner):
            if pruner.options:
                self._rehearse()
            self._reset()

    def _reset(self) -> None:
        self._window = Window()
        self._valued: deque[int] = deque()
        self._others: deque[int] = deque()
        self._study = optuna.create_study(
            storage=self._window,
            study_name=self._name,
            direction=self._goal,
            pruner=make_pruner(self._algorithm),
        )

    def _rehearse(self) -> None:
        """Meets now the errors that options would cause once a trial has succeeded."""
        self._reset()
        for index in range(2):
            self.recall(index, [(0, 1.0), (1, 2.0)])
            self.is_weak(index)
            self.finish(index, "succeeded", 2.0)

    def begin(self, index: int) -> None:
        self._window.trials[index] = blank_trial(index)

    def recall(self, index: int, reports: Iterable[tuple[int, float]]) -> None:
        self.begin(index)
        for step, value in reports:
            self.report(index, step, value)
            if isinstance(self._study.pruner, _TAKE_NOTES):
                self.is_weak(index)

    def _running(self, index: int) -> optuna.trial.FrozenTrial | None:
        trial = self._window.trials.get(index)
        return None if trial is None or trial.state.is_finished() else trial

    def report(self, index: int, step: int, value: float) -> None:
        if trial := self._running(index):
            trial.intermediate_values[step] = value

    def is_weak(self, index: int) -> bool:
        trial = self._running(index)
        if trial is None or (self._spares_step_0 and trial.last_step == 0):
            return False
        with blamed_on("pruner", self._algorithm):
            return bool(self._study.pruner.prune(self._study, trial))

    def rule(self) -> PruneRule:
        losses = defaultdict[int, list[float]](list)
        is_fixed = self._algorithm.name == "threshold"
        for index in () if is_fixed else self._valued:
            for step, value in self._window.trials[index].intermediate_values.items():
                losses[step].append(loss(value, self._goal))
        return prune_rule(
            "threshold" if is_fixed else "percentile",
            self._algorithm.options,
            self._goal,
            {step: sorted(each) for step, each in losses.items()},
            len(self._valued),
            spares_step_0=self._spares_step_0,
        )

    def finish(self, index: int, state: State, value: float | None) -> None:
        if not self._running(index):
            return
        value, ending = usable(state, value), optuna_state(state, value)
        self._window.set_trial_state_values(index, ending, None if value is None else [value])
        ended = self._others if value is None else self._valued
        ended.append(index)
        if len(ended) > self._remembered:
            del self._window.trials[ended.popleft()]
