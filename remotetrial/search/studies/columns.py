"""A point's parameters in the form that a stored Optuna trial can hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from ...model.ranking import is_number
from ...model.space import Points, Space
from ..axes import Axis, Curve, Options, Rounded, Steps, as_text
from ..budgeted import BUDGET
from ..layout import Layout


class _Column:
    def __init__(self, distribution: BaseDistribution, *, as_json: bool = False) -> None:
        self.distribution = distribution
        self._as_json = as_json

    def cell(self, value: Any) -> Any:
        return as_text(value) if self._as_json else value

    def holds(self, cell: Any) -> bool:
        match self.distribution:
            case CategoricalDistribution(choices=choices):
                return cell in choices
            case IntDistribution(low=low, high=high) | FloatDistribution(low=low, high=high):
                return is_number(cell) and bool(low <= cell <= high)
        return False


def _categories(values: Sequence[Any]) -> _Column:
    """Lists and mappings become JSON text. So do 1 and True together: Optuna mixes them up."""
    distinct = {as_text(value): value for value in values}
    plain = list(distinct.values())
    simple = all(each is None or isinstance(each, bool | str) or is_number(each) for each in plain)
    if simple and len(set(plain)) == len(plain):
        return _Column(CategoricalDistribution(plain))
    return _Column(CategoricalDistribution(list(distinct)), as_json=True)


def _numbers(low: float, high: float, *, log: bool = False) -> _Column:
    # Optuna keeps every number as a float, so a larger integer would not fit its own bounds.
    if isinstance(low, int) and isinstance(high, int) and max(-low, high) < 2**53:
        return _Column(IntDistribution(low, high))
    return _Column(FloatDistribution(low, high, log=log and low > 0))


def _of_axis(axis: Axis) -> _Column:
    match axis:
        case Options():
            return _categories(axis.values)
        case Steps():
            return _numbers(axis.nth(0), axis.nth(axis.count - 1))
        case Rounded():
            return _numbers(axis.nth(0), axis.nth(axis.count - 1), log=axis.curve.log)
        case Curve():
            return _numbers(axis.low, axis.high, log=axis.log)


def _of_values(values: Sequence[Any]) -> _Column:
    if not all(map(is_number, values)):
        return _categories(values)
    kind = int if all(isinstance(value, int) for value in values) else float
    return _numbers(kind(min(values)), kind(max(values)))


class Columns:
    def __init__(self, space: Space) -> None:
        self._layout: Layout | None = None
        if isinstance(space, Points):
            values = defaultdict(list)
            for point in space.points:
                for name, value in point.items():
                    values[name].append(value)
            self._columns = {name: _of_values(each) for name, each in values.items()}
        else:
            self._layout = Layout(space)
            self._columns = {path: _of_axis(axis) for path, axis in self._layout.axes.items()}

    def describe(
        self, parameters: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        """A trial's `params` and `distributions`."""
        flat = self._layout.flatten(parameters) if self._layout else parameters
        cells, distributions = {}, {}
        for name, value in flat.items():
            if (column := self._columns.get(name)) and column.holds(cell := column.cell(value)):
                cells[name], distributions[name] = cell, column.distribution
        if BUDGET not in flat and isinstance(budget := parameters.get(BUDGET), int):
            cells[BUDGET], distributions[BUDGET] = budget, IntDistribution(1, budget)
        return cells, distributions
