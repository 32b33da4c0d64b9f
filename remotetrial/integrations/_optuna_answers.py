"""The study's side of `inside.optuna_trial`."""

from __future__ import annotations

import builtins
from typing import Any

import optuna

from ..inside.optuna_standin import make_trial
from ..inside.optuna_trial import decode, encode


class TrialOnMachine:
    """Stands for an Optuna trial in a pickle, and becomes a `RemoteTrial` on the machine."""

    def __init__(self, trial: optuna.Trial) -> None:
        self._arguments = trial.number, len(trial.study.directions)

    def __reduce__(self) -> tuple[Any, ...]:
        return make_trial, self._arguments


class Answers:
    """Answers an objective's calls. Each method serves the message of the same name."""

    def __init__(self, trial: optuna.Trial) -> None:
        self._trial = trial
        self._steps: set[int] = set()

    def suggest_float(self, name: str, low: float, high: float, step: Any, log: bool) -> float:
        return float(self._trial.suggest_float(name, low, high, step=step, log=log))

    def suggest_int(self, name: str, low: int, high: int, step: int, log: bool) -> int:
        return self._trial.suggest_int(name, low, high, step=step, log=log)

    def suggest_categorical(self, name: str, choices: list[Any]) -> int:
        options = list(map(_choice, choices))
        chosen = self._trial.suggest_categorical(name, options)
        same = (n for n, each in enumerate(options) if each is chosen)  # 1 is not True
        index = next(same, None)
        if index is None:
            index = int(self._trial.distributions[name].to_internal_repr(chosen))
        return index

    def report(self, value: float, step: int) -> None:
        if step not in self._steps:  # a retry repeats its steps
            self._steps.add(step)
            self._trial.report(value, step)

    def should_prune(self) -> bool:
        return bool(self._trial.should_prune())

    def set_user_attr(self, key: str, value: Any) -> None:
        self._trial.set_user_attr(key, decode(value))

    def set_constraint(self, key: str, value: float) -> None:
        self._trial.set_constraint(key, value)

    def mapping(self, name: str) -> dict[str, Any]:
        return {key: encode(value) for key, value in getattr(self._trial, name).items()}

    def datetime_start(self) -> str:
        assert self._trial.datetime_start is not None
        return self._trial.datetime_start.isoformat()


def _choice(encoded: Any) -> Any:
    value = decode(encoded)
    return value.item() if getattr(value, "shape", None) == () else value


def as_builtin(error: Exception) -> tuple[str, str]:
    """The nearest type that every machine has, and the text."""
    names = (kind.__name__ for kind in type(error).__mro__)
    return next(n for n in names if hasattr(builtins, n) and "Unicode" not in n), str(error)
