"""Trials as a pandas table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..model.results import Result
from .extras import MissingExtra

if TYPE_CHECKING:
    import pandas

_FIRST = ("number", "state", "value")
_LAST = ("machine", "gpus", "started", "ended", "exit_code", "attempts", "reason")


def to_dataframe(results: Iterable[Result]) -> pandas.DataFrame:
    """A name that is taken already gets `parameters.` or `metrics.` before it."""
    try:
        import pandas
    except ImportError:
        raise MissingExtra("`to_dataframe`", "pandas") from None
    trials = list(results)
    columns = {name: [getattr(each, name) for each in trials] for name in _FIRST}
    for group in ("parameters", "metrics"):
        mappings = [getattr(each, group) for each in trials]
        for name in dict.fromkeys(name for mapping in mappings for name in mapping):
            column = f"{group}.{name}" if name in columns or name in _LAST else name
            columns[column] = [mapping.get(name) for mapping in mappings]
    columns.update({name: [getattr(each, name) for each in trials] for name in _LAST})
    return pandas.DataFrame(columns)
