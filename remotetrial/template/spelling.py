"""Parameters as the words that argparse and Hydra read."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import ConfigError

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+|-[0-9]*\.[0-9]+")  # argparse takes any other for an option
_HYDRA_WORD = re.compile(r"(?!(?:null|true|false|inf|nan)\Z)[a-z_/][\w./-]*", re.I | re.ASCII)


def word(value: object) -> str:
    return _JSON.encode(value) if isinstance(value, list | tuple | dict) else str(value)


def args(parameters: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={word(value)}" for name, value in parameters.items() if value is not None]


def flags(parameters: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in parameters.items():
        if value is True:
            words.append(f"--{name}")
        elif value is not False and value is not None:
            words += _flag(name, value if isinstance(value, list | tuple) else [value])
    return words


def _flag(name: str, values: list[Any] | tuple[Any, ...]) -> list[str]:
    words = [_without_exponent(v) if isinstance(v, float) and v < 0 else word(v) for v in values]
    for text in words:
        if text.startswith("-") and text != "-" and not _NEGATIVE_NUMBER.fullmatch(text):
            if len(words) == 1:
                return [f"--{name}={text}"]
            raise ConfigError(
                f"command: {{{{flags}}}} cannot pass {text!r} in the list `{name}`, since it "
                "would be read as an option. Use {{args}}, which passes a list as JSON."
            )
    return [f"--{name}", *words]


def _without_exponent(number: float) -> str:
    text = str(number)
    if "e" not in text:
        return text
    from decimal import Decimal

    return format(Decimal(text), "f")


def overrides(parameters: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_hydra(value)}" for name, value in parameters.items()]


def _hydra(value: object) -> str:
    if value is None or isinstance(value, bool):
        return _JSON.encode(value)
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_hydra, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_hydra_key(k)}:{_hydra(v)}" for k, v in value.items()) + "}"
    if not isinstance(value, str) or _HYDRA_WORD.fullmatch(value):
        return str(value)
    # Both layers give a backslash meaning only in a run that ends at their special text:
    # OmegaConf at an interpolation, and Hydra at a quote.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    text = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), text)
    return f"'{text}'"


def _hydra_key(key: object) -> str:
    return re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", str(key))  # a key cannot be quoted


SPELLINGS: Mapping[str, Callable[[Mapping[str, Any]], list[str]]] = {
    "args": args,
    "flags": flags,
    "overrides": overrides,
}
