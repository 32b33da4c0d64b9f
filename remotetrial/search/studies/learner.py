"""An Optuna sampler with its study, which holds coordinates in place of values."""

from __future__ import annotations

import heapq
import inspect
import zlib
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from ...config.algorithms import Algorithm
from ...model.points import undominated
from ...model.ranking import Goal
from ...model.results import State
from ..axes import Axis, Options, Steps
from ..layout import Layout
from ..options import no_goal
from ..parts import loss, usable
from .catalog import blamed_on, sampler_class
from .window import Window, blank_trial, optuna_state

_OPEN_GUESSES = 16  # the latest, which a further guess keeps away from
LATEST, BEST = 200, 50  # the results that a model is built from

# These build their model anew for each draw. The others carry state from trial to trial, so
# they keep every trial, and a resumed run has to lead them through its history again.
_MEMORYLESS = ("tpe", "gp")
_DEFAULTS = {"tpe": {"constant_liar": True, "multivariate": True}}
_MANY_STEPS = 10**6  # beyond this, the probability of one step drowns in rounding error


def _distribution(axis: Axis) -> BaseDistribution:
    if isinstance(axis, Options):
        return CategoricalDistribution(range(axis.count))
    if isinstance(axis, Steps):
        kind = IntDistribution if axis.count <= _MANY_STEPS else FloatDistribution
        return kind(0, axis.count - 1)
    return FloatDistribution(0, 1)


class Learner:
    def __init__(
        self,
        layout: Layout,
        sampler: Algorithm,
        goal: Goal | None,
        seed: int,
        other_goals: Sequence[Goal] = (),
    ) -> None:
        self._goals: list[Goal] = [goal or "minimize", *other_goals]
        self._layout, self._algorithm, self._goal, self._seed = layout, sampler, goal, seed
        self._class = sampler_class(sampler)
        if goal is None and sampler.name != "qmc":
            raise no_goal("search", sampler.name)
        self._forgets = sampler.name in _MEMORYLESS
        self._first_guess = self._guessed = 0
        # A sampler that never saw `n_startup_trials` results at once would stay random for good.
        self._most_latest = max(LATEST, sampler.options.get("n_startup_trials", 0))
        self._distributions = {
            path: _distribution(axis) for path, axis in layout.axes.items() if axis.count != 1
        }
        with blamed_on("search", sampler):
            if sampler.options:
                self._rehearse()
            self._reset()

    def _reset(self, **overrides: Any) -> None:
        self._window = Window()
        self._latest: deque[tuple[float, int]] = deque()
        self._best: list[tuple[float, int]] = []  # a heap with the worst on top
        self._study = optuna.create_study(
            storage=self._window, sampler=self._sampler(0, overrides), directions=self._goals
        )

    def _sampler(self, salt: int, overrides: Mapping[str, Any]) -> Any:
        options = {**_DEFAULTS.get(self._algorithm.name, {}), **self._algorithm.options}
        if isinstance(options.get("x0"), Mapping):
            options["x0"] = self._layout.locate(options["x0"])
        accepted = inspect.signature(self._class).parameters
        seed = zlib.crc32(f"{self._seed}/{salt}".encode())
        return self._class(
            **options | {k: v for k, v in {**overrides, "seed": seed}.items() if k in accepted}
        )

    def _rehearse(self) -> None:
        """Meets now the errors that options would cause once the random start-up is over."""
        self._reset(n_startup_trials=2)
        for index in range(3):
            self.suggest(index)
            self.tell(index, "succeeded", float(index), None, [float(index)] * len(self._goals[1:]))

    def reseed(self, drawn: int) -> None:
        """Keeps a resumed run from using the random numbers of its first part again."""
        if self._forgets:
            self._study.sampler = self._sampler(drawn, {})

    def suggest(self, index: int) -> dict[str, Any]:
        # The genetic samplers find a trial by its position, so an index that was passed over, or
        # drawn but never journaled, must still take one.
        for missing in () if self._forgets else range(len(self._window.trials), index):
            self.suggest(missing)
            self.tell(missing, "cancelled", None)
        self._window.asking = index
        with blamed_on("search", self._algorithm):
            trial = self._study.ask()
            return self._layout.build(lambda path, _: self._pick(trial, path))

    def fork(self, salt: int) -> Learner:
        """A TPE that knows our results, whatever our own sampler is: it is quick and stateless."""
        ours = self._algorithm
        tpe = ours if ours.name == "tpe" else Algorithm("tpe")
        other = Learner(self._layout, tpe, self._goal, salt, self._goals[1:])
        trials = list(self._window.trials.items())
        other._window.trials = dict(trials if self._forgets else trials[-LATEST - BEST :])
        other._guessed = other._first_guess = max(self._window.trials, default=0) + 1
        return other

    def guess(self) -> dict[str, Any]:
        """For a fork, which never hears the result."""
        if (oldest := self._guessed - _OPEN_GUESSES - 1) >= self._first_guess:
            self.forget(oldest)
        self._guessed += 1
        return self.suggest(self._guessed - 1)

    def _pick(self, trial: optuna.Trial, path: str) -> Any:
        match self._distributions.get(path):
            case CategoricalDistribution(choices=choices):
                return trial.suggest_categorical(path, choices)
            case IntDistribution(high=high):
                return trial.suggest_int(path, 0, high)
            case FloatDistribution(high=high):
                return trial.suggest_float(path, 0, high)
        return 0

    def adopt(self, index: int, parameters: Mapping[str, Any]) -> None:
        """Makes these the parameters of a running trial, whoever drew them."""
        if self._forgets:
            self._window.trials[index] = blank_trial(index)
        else:
            self.suggest(index)
        trial = self._window.trials[index]
        located = self._layout.locate(parameters).items()
        trial.params = {path: at for path, at in located if path in self._distributions}
        trial.distributions = {path: self._distributions[path] for path in trial.params}

    def forget(self, index: int) -> None:
        self._window.trials.pop(index, None)

    def tell(
        self,
        index: int,
        state: State,
        value: float | None,
        last: tuple[int, float] | None = None,
        others: Sequence[float] = (),
    ) -> None:
        trial = self._window.trials.get(index)
        if trial is None or trial.state.is_finished():
            return
        value, ending = usable(state, value), optuna_state(state, value)
        values = None if value is None else [value, *others]
        if last is not None and ending == TrialState.PRUNED:
            trial.intermediate_values = dict([last])  # TPE ranks pruned trials by this
        if not self._forgets:
            with blamed_on("search", self._algorithm):
                self._study.tell(index, values, ending)
        elif ending == TrialState.FAIL:
            self.forget(index)
        else:
            self._window.set_trial_state_values(index, ending, values)
            self._slide(index, loss(value, self._goal))

    def _slide(self, index: int, cost: float) -> None:
        self._latest.append((-cost, index))
        if len(self._latest) > self._most_latest:
            heapq.heappush(self._best, self._latest.popleft())
            if len(self._goals) > 1:
                self._keep_the_front()
            elif len(self._best) > BEST:
                self.forget(heapq.heappop(self._best)[1])

    def _keep_the_front(self) -> None:
        """With several objectives, the best older results are an even spread of their front."""
        if len(self._best) < 2 * BEST:
            return
        trials = self._window.trials
        by_losses = {
            tuple(map(loss, trials[entry[1]].values or (), self._goals)): entry
            for entry in self._best
        }
        front = undominated(filter(None, by_losses))
        kept = {by_losses[front[at * (len(front) - 1) // (BEST - 1)]] for at in range(BEST)}
        for _, index in set(self._best) - kept:
            self.forget(index)
        self._best = sorted(kept)
