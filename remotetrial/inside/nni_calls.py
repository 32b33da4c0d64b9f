"""The calls that a script written for NNI makes, served by remotetrial."""

from __future__ import annotations

import os

from .trial import params, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STANDALONE = "STANDALONE"
_current: dict[str, Any] | None = None


def get_next_parameter() -> dict[str, Any]:
    global _current
    _current = params()
    return _current


get_next_parameters = get_next_parameter


def get_current_parameter(tag: str | None = None) -> Any:
    return _current if _current is None or tag is None else _current[tag]


def report_intermediate_result(metric: object) -> None:
    report(metric)


def report_final_result(metric: object) -> None:
    report(metric, final=True)


def get_experiment_id() -> str:
    return os.environ.get("REMOTETRIAL_RUN_ID", _STANDALONE)


def get_trial_id() -> str:
    # Scripts name files by this id, so it must differ between runs, as NNI's random one does.
    number = os.environ.get("REMOTETRIAL_TRIAL_ID")
    return _STANDALONE if number is None else f"{get_experiment_id()}-{number}"


def get_sequence_id() -> int:
    return int(os.environ.get("REMOTETRIAL_TRIAL_ID", 0))


def merge_parameter(base_params: Any, override_params: dict[str, Any] | None) -> Any:
    """Lays parameters over a dict or a namespace of defaults, in place, keeping their types."""
    is_dict = isinstance(base_params, dict)
    for name, value in (override_params or {}).items():
        if not (name in base_params if is_dict else hasattr(base_params, name)):
            raise ValueError(f"the parameter {name!r} has no default in the script. Add one.")
        default = base_params[name] if is_dict else getattr(base_params, name)
        if isinstance(default, float) and isinstance(value, int):
            value = float(value)
        if default is not None and not isinstance(value, type(default)):
            raise ValueError(
                f"the parameter {name!r} is {value!r}, but its default in the script has the "
                f"type {type(default).__name__}. Change the default or the search space."
            )
        if is_dict:
            base_params[name] = value
        else:
            setattr(base_params, name, value)
    return base_params
