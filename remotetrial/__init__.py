"""Run training trials on the free GPUs of machines you reach by SSH.

Names load on first use, so importing the package costs nothing. This file is also placed on
the machines, where it serves `params`, `report` and `output_dir` to Python 3.7 and later.
"""

from __future__ import annotations

__version__ = "0.1.0"

TYPE_CHECKING = False  # type checkers read this name as true; `typing` itself is slow to import
if TYPE_CHECKING:
    from .api.dispatcher import Dispatcher
    from .api.pool import Pool
    from .api.runs import load, resume, run
    from .api.searches import AsyncSearch, Search
    from .api.trials import AsyncTrial, Trial
    from .errors import ConfigError, Error, MachineError, RunError, TrialError
    from .inside.trial import output_dir, params, report
    from .model.machine import Machine
    from .model.results import Event, Report, Result

__all__ = [
    "AsyncSearch",
    "AsyncTrial",
    "ConfigError",
    "Dispatcher",
    "Error",
    "Event",
    "Machine",
    "MachineError",
    "Pool",
    "Report",
    "Result",
    "RunError",
    "Search",
    "Trial",
    "TrialError",
    "load",
    "output_dir",
    "params",
    "report",
    "resume",
    "run",
]

_HOMES = {
    "api.dispatcher": ("Dispatcher",),
    "api.pool": ("Pool",),
    "api.runs": ("load", "resume", "run"),
    "api.searches": ("AsyncSearch", "Search"),
    "api.trials": ("AsyncTrial", "Trial"),
    "errors": ("ConfigError", "Error", "MachineError", "RunError", "TrialError"),
    "inside.trial": ("output_dir", "params", "report"),
    "model.machine": ("Machine",),
    "model.results": ("Event", "Report", "Result"),
}

if not TYPE_CHECKING:  # a visible __getattr__ would make every misspelt name type-check

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
