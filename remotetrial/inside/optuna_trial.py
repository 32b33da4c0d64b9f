"""What an Optuna objective gets as its `trial`. The real one stays with the study."""

from __future__ import annotations

import base64
import builtins
import contextlib
import datetime
import pickle
import signal
import sys

from .asking import Line
from .trial import _plain, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

_PATIENCE = 3600.0  # after which a trial whose study has gone gives up its GPU
_SHORT_PATIENCE = 10.0


def run_objective(trial: RemoteTrial, objective: Callable[[Any], Any]) -> Any:
    """Returns its values in plain types."""
    try:
        return _plain(objective(trial))
    except Exception as error:
        if not any(kind.__name__ == "TrialPruned" for kind in type(error).__mro__):
            raise
    # The study's side now stops this trial, so that the run records it as pruned.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(TimeoutError):
        trial._ask("pruned", patience=_SHORT_PATIENCE)
        sys.exit(128 + signal.SIGTERM)
    return None


def encode(value: Any) -> Any:
    """JSON for a choice or an attribute. One that cannot be pickled is known by its name."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    try:
        return {"pickle": base64.b64encode(pickle.dumps(value, 4)).decode()}
    except Exception:
        return getattr(value, "__qualname__", None) or repr(value)


def decode(value: Any) -> Any:
    return pickle.loads(base64.b64decode(value["pickle"])) if isinstance(value, dict) else value


class RemoteTrial:
    """An Optuna trial, as an objective on a machine sees it.

    Suggestions and properties wait for the study. Reports and attributes do not.
    """

    def __init__(self, number: int, objectives: int) -> None:
        self.number = number
        self._objectives = objectives
        self._line = Line()
        self._chosen: dict[str, Any] = {}

    def _ask(self, method: str, *args: Any, patience: float = _PATIENCE) -> Any:
        answer = self._line.ask([method, *args], patience)
        if "error" in answer:
            kind, text = answer["error"]
            raise getattr(builtins, kind)(text)
        return answer["value"]

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        return float(self._ask("suggest_float", name, *_plain([low, high, step, log])))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        return int(self._ask("suggest_int", name, *_plain([low, high, step, log])))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        options = list(choices)
        index = self._ask("suggest_categorical", name, list(map(encode, options)))
        self._chosen[name] = options[index]
        return options[index]

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        return self.suggest_float(name, low, high, step=q)

    def report(self, value: float, step: int) -> None:
        self._check_one_objective("report")
        value, step = float(value), int(step)
        if step < 0:
            raise ValueError(f"The `step` argument is {step} but cannot be negative.")
        report(value, step=step)
        self._line.tell(["report", value, step])

    def should_prune(self) -> bool:
        """False while the study is out of reach."""
        self._check_one_objective("should_prune")
        try:
            return bool(self._ask("should_prune", patience=_SHORT_PATIENCE))
        except TimeoutError:
            return False

    def _check_one_objective(self, method: str) -> None:
        if self._objectives > 1:
            raise NotImplementedError(
                f"Trial.{method} is not supported for multi-objective optimization."
            )

    def set_user_attr(self, key: str, value: Any) -> None:
        self._line.tell(["set_user_attr", key, encode(value)])

    def set_constraint(self, key: str, value: float) -> None:
        self._line.tell(["set_constraint", key, float(value)])

    @property
    def params(self) -> dict[str, Any]:
        return {**self._mapping("params"), **self._chosen}

    @property
    def user_attrs(self) -> dict[str, Any]:
        return self._mapping("user_attrs")

    @property
    def constraints(self) -> dict[str, float]:
        return self._mapping("constraints")

    def _mapping(self, name: str) -> dict[str, Any]:
        return {key: decode(value) for key, value in self._ask("mapping", name).items()}

    @property
    def distributions(self) -> dict[str, Any]:
        """Needs Optuna on the machine."""
        return self._mapping("distributions")

    @property
    def datetime_start(self) -> datetime.datetime:
        return datetime.datetime.fromisoformat(self._ask("datetime_start"))

    @property
    def study(self) -> Any:
        raise AttributeError(
            "`trial.study` stays on the computer that calls `optimize`. Use it in one of "
            "`callbacks`, and prune with `trial.report` and `trial.should_prune`."
        )
