"""Checks on the names and options of samplers and pruners."""

from __future__ import annotations

from collections.abc import Collection

from ..config.algorithms import Algorithm
from ..errors import ConfigError
from ..model.ranking import is_number


def hint(name: str, known: Collection[str]) -> str:
    """The end of a sentence about a name that is not known."""
    import difflib

    if close := difflib.get_close_matches(name, known, n=1):
        return f"; did you mean `{close[0]}`?"
    return f". Use one of {', '.join(sorted(known))}." if known else ". It takes none."


def no_goal(key: str, name: str) -> ConfigError:
    return ConfigError(
        f"`{key}`: {name} needs to know which values are good. "
        "Set `goal` to `maximize` or `minimize`."
    )


class OptionReader:
    """Reads an algorithm's options. `key` is where it stands in the config."""

    def __init__(self, key: str, algorithm: Algorithm) -> None:
        self.where = f"`{key}`: {algorithm.name}"
        self._given = algorithm.options

    def allow(self, *known: str) -> None:
        for name in self._given:
            if name not in known:
                raise ConfigError(f"{self.where} has no option `{name}`{hint(name, known)}")

    def refuse(self, name: str, wanted: str) -> ConfigError:
        found = f", not {self._given[name]!r}" if name in self._given else ""
        return ConfigError(f"{self.where} needs {wanted} for `{name}`{found}.")

    def whole(self, name: str, default: int, *, least: int) -> int:
        value = self._given.get(name)
        value = default if value is None else value
        if not is_number(value) or value != int(value) or value < least:
            raise self.refuse(name, f"a whole number of at least {least}")
        return int(value)

    def fraction(self, name: str, default: float) -> float:
        value = self._given.get(name, default)
        if not is_number(value) or not 0 <= value <= 1:
            raise self.refuse(name, "a number from 0 to 1")
        return float(value)

    def word(self, name: str, default: str, *others: str) -> str:
        value = self._given.get(name, default)
        if value not in (default, *others):
            raise self.refuse(name, " or ".join(f"`{each}`" for each in (default, *others)))
        return str(value)
