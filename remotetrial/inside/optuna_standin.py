"""Enough of `optuna` for an objective to load, and to be pruned, where it is not installed."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from .optuna_trial import RemoteTrial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class TrialPruned(Exception):
    pass


def make_trial(number: int, objectives: int) -> RemoteTrial:
    """Unpickled before the objective, which may import Optuna as it loads."""
    if "optuna" not in sys.modules and find_spec("optuna") is None:
        sys.meta_path.append(_Finder())
    return RemoteTrial(number, objectives)


def _refuse(name: str) -> NoReturn:
    raise ImportError(
        f"{name} needs Optuna, which {sys.executable} lacks. Install it on this machine, or use "
        "only `trial` and `optuna.TrialPruned` in the objective."
    )


class _Module(ModuleType):
    """A stand-in for one of Optuna's modules.

    Any name can be imported from it, for annotations. Only calling one fails.
    """

    def __getattr__(self, name: str) -> Any:
        full = f"{self.__name__}.{name}"
        if name.startswith("__"):
            raise AttributeError(full)
        if name == "TrialPruned":
            return TrialPruned
        if name in ("Trial", "BaseTrial"):
            return RemoteTrial
        if name[0].isupper():
            return type(name, (), {"__init__": lambda *_, **__: _refuse(full)})
        return _Module(full)

    def __call__(self, *_: object, **__: object) -> None:
        if not self.__name__.startswith("optuna.logging."):
            _refuse(self.__name__)


class _Finder:
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name.partition(".")[0] != "optuna":
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It is complete as it was made."""
