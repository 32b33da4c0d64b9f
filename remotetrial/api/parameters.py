"""Parameters as a trial's record can hold them."""

from __future__ import annotations

import json
import os
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import ConfigError

_MOST_VALUES = 200
_LONGEST_TEXT = 2000


def checked(parameters: object) -> dict[str, Any]:
    if parameters is None:
        return {}
    if not isinstance(parameters, Mapping) or not all(isinstance(k, str) for k in parameters):
        raise ConfigError(
            f"Parameters are a mapping from names to values, such as {{'lr': 0.1}}, "
            f"not {reprlib.repr(parameters)}."
        )
    return dict(parameters)


def for_command(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in JSON's types. NumPy values and paths are converted."""
    copy = {}
    for name, value in parameters.items():
        try:
            copy[name] = json.loads(json.dumps(value, default=_convert, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigError(
                f"The parameter `{name}` cannot be given to a command: {error}. "
                "Pass finite numbers, text, lists and mappings, or submit a function."
            ) from None
    return copy


def _convert(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


def is_plain(value: object) -> bool:
    """Whether it is short, and JSON gives it back with the same types."""
    return _fits(value, iter(range(_MOST_VALUES)), exact=True)


def _fits(value: Any, budget: Iterator[int], *, exact: bool) -> bool:
    if next(budget, None) is None:
        return False
    kind = type(value)
    if kind is dict:
        return all(
            type(key) is str and _fits(item, budget, exact=exact) for key, item in value.items()
        )
    if kind is list or (kind is tuple and not exact):
        return all(_fits(item, budget, exact=exact) for item in value)
    if kind is str:
        return len(value) <= _LONGEST_TEXT
    if kind is float:
        return bool(value - value == 0)
    return value is None or kind is bool or (kind is int and value.bit_length() < 64)


def for_record(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in which what is long, or not JSON, is a short description."""
    return {name: _recorded(value) for name, value in parameters.items()}


def _recorded(value: Any) -> Any:
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        if shape or not hasattr(value, "item"):
            return f"<{type(value).__name__} of shape {tuple(shape)}>"
        value = value.item()
    if _fits(value, iter(range(_MOST_VALUES)), exact=False):
        return json.loads(json.dumps(value))
    if isinstance(value, bytes | bytearray) and len(value) > 30:
        return f"<{len(value):,} bytes>"
    try:
        return reprlib.repr(value)
    except ValueError:  # an integer too long to spell
        return f"<{type(value).__name__}>"
