"""Trials as a pandas table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..model.results import Result
from .extras import MissingExtra

if TYPE_CHECKING:
    import pandas

_OUTCOME = ("value", "state")
_LAST = ("machine", "gpus", "started", "ended", "exit_code", "attempts", "reason", "warnings")


def to_dataframe(results: Iterable[Result]) -> pandas.DataFrame:
    """A name that is taken already gets `parameters.` or `metrics.` before it."""
    try:
        import pandas
    except ImportError:
        raise MissingExtra("`to_dataframe`", "pandas") from None
    trials = list(results)
    columns = {"number": [each.number for each in trials]}
    # The parameters come first, since pandas hides the middle columns of a wide table.
    for group, fields in (("parameters", _OUTCOME), ("metrics", _LAST)):
        mappings = [getattr(each, group) for each in trials]
        for name in dict.fromkeys(name for mapping in mappings for name in mapping):
            column = f"{group}.{name}" if name in (*columns, *_OUTCOME, *_LAST) else name
            columns[column] = [mapping.get(name) for mapping in mappings]
        columns.update({name: [getattr(each, name) for each in trials] for name in fields})
    return pandas.DataFrame(columns)
