"""The values that one parameter can take.

Each axis has a coordinate, which is all that a sampler sees: a position in a list for `Options`
and `Steps`, and a quantile for `Curve` and `Rounded`. `encode` gives None for a foreign value.
`neighbour` gives the coordinate one step from a value, in the `direction` 1 or -1. On a curve that
step is `factor` times the range, or times sigma.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from fractions import Fraction
from random import Random
from statistics import NormalDist
from typing import Any, TypeAlias

from ..model.ranking import is_number
from ..model.space import Choice, Constant, FloatRange, IntRange, Normal, RoundedRange

# Quantiles stay this far from 0 and 1. There a normal is infinite, and rounding a bound that
# lies on a tie gives a value of probability zero.
_EDGE = 1e-12
_LARGEST_EXPONENT = 700.0
_STANDARD = NormalDist()


def as_text(value: Any) -> str:
    """Equal for equal JSON values. Unlike `==`, it tells 1, 1.0 and True apart."""
    return json.dumps(value, sort_keys=True, default=repr)


def _clip(value: Any, low: float, high: float) -> Any:
    return min(max(value, low), high)


class Options:
    """A list of JSON values."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(values)
        self.count = len(self.values)
        self._positions = {as_text(value): at for at, value in enumerate(self.values)}

    def nth(self, position: int) -> Any:
        return self.values[position]

    def draw(self, rng: Random) -> int:
        return rng.randrange(self.count)

    def decode(self, coordinate: float) -> Any:
        return self.values[int(coordinate)]

    def encode(self, value: Any) -> int | None:
        return self._positions.get(as_text(value))

    def neighbour(self, value: Any, direction: int, factor: float) -> float:
        return int(_clip((self.encode(value) or 0) + direction, 0, self.count - 1))


class Steps:
    """Evenly spaced numbers. They are summed as written, so that 0.1 + 0.2 is 0.3."""

    def __init__(self, low: float, high: float, step: float, kind: type[int | float]) -> None:
        self._low, self._step = Fraction(str(low)), Fraction(str(step))
        self.count = (Fraction(str(high)) - self._low) // self._step + 1
        self.kind = kind

    def nth(self, position: int) -> float:
        return self.kind(self._low + position * self._step)

    def nearest(self, value: float) -> int:
        return int(_clip(round((Fraction(value) - self._low) / self._step), 0, self.count - 1))

    def draw(self, rng: Random) -> int:
        return rng.randrange(self.count)

    def decode(self, coordinate: float) -> float:
        return self.nth(_clip(round(coordinate), 0, self.count - 1))

    def encode(self, value: Any) -> int | None:
        if is_number(value) and self.nth(position := self.nearest(value)) == value:
            return position
        return None

    def neighbour(self, value: Any, direction: int, factor: float) -> float:
        return self.nearest(value) + direction


class Curve:
    """A uniform or a normal distribution, of the value or of its logarithm."""

    def __init__(self, source: FloatRange | RoundedRange | Normal) -> None:
        self.log = source.log
        self.normal = isinstance(source, Normal)
        if isinstance(source, Normal):
            self._origin, self._scale = float(source.mu), float(source.sigma)
            self.low, self.high = self._unclipped(0), self._unclipped(1)
        else:
            self.low, self.high = float(source.low), float(source.high)
            self._origin = self._warp(self.low)
            self._scale = self._warp(self.high) - self._origin
        self.count = None if self._scale else 1

    def _warp(self, value: float) -> float:
        return math.log(value) if self.log else value

    def _unclipped(self, quantile: float) -> float:
        spread = _STANDARD.inv_cdf(_clip(quantile, _EDGE, 1 - _EDGE)) if self.normal else quantile
        warped = self._origin + self._scale * spread
        if self.log:
            return math.exp(_clip(warped, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        return warped

    def nth(self, position: int) -> float:
        """The values at the quantiles 1/2, then 1/4 and 3/4, then the eighths, and so on."""
        parts = 1 << (position + 1).bit_length()
        return self.decode((2 * position + 3 - parts) / parts)

    def draw(self, rng: Random) -> float:
        return rng.random()

    def decode(self, coordinate: float) -> float:
        return float(_clip(self._unclipped(coordinate), self.low, self.high))

    def encode(self, value: Any) -> float | None:
        if not is_number(value) or not self.low <= value <= self.high:
            return None
        spread = (self._warp(value) - self._origin) / (self._scale or 1)
        return _STANDARD.cdf(spread) if self.normal else float(_clip(spread, 0, 1))

    def neighbour(self, value: Any, direction: int, factor: float) -> float:
        spread = (self._warp(value) - self._origin) / (self._scale or 1) + direction * factor
        return _STANDARD.cdf(spread) if self.normal else float(_clip(spread, 0, 1))


class _Multiples:
    """NNI's rounding: multiples of `q` counted from 0, with the float noise that it keeps."""

    def __init__(self, curve: Curve, q: float) -> None:
        self._q = float(q)
        self._bounds = (-math.inf, math.inf) if curve.normal else (curve.low, curve.high)
        self._first = round(curve.decode(_EDGE) / q)
        self.count = round(curve.decode(1 - _EDGE) / q) - self._first + 1

    def nth(self, position: int) -> float:
        return float(_clip((self._first + position) * self._q, *self._bounds))

    def nearest(self, value: float) -> int:
        return int(_clip(round(value / self._q) - self._first, 0, self.count - 1))


class Rounded:
    """A curve whose draws move to the nearest rung of a ladder."""

    def __init__(self, curve: Curve, ladder: Steps | _Multiples) -> None:
        self.curve = curve
        self.count = ladder.count
        self._ladder = ladder

    def nth(self, position: int) -> float:
        return self._ladder.nth(position)

    def nearest(self, value: float) -> int:
        return self._ladder.nearest(value)

    def position_at(self, quantile: float) -> int:
        return self._ladder.nearest(self.curve.decode(quantile))

    def draw(self, rng: Random) -> float:
        return rng.random()

    def decode(self, coordinate: float) -> float:
        return self.nth(self.position_at(coordinate))

    def encode(self, value: Any) -> float | None:
        if not is_number(value) or not self.nth(0) <= value <= self.nth(self.count - 1):
            return None
        return self.curve.encode(_clip(value, self.curve.low, self.curve.high))

    def neighbour(self, value: Any, direction: int, factor: float) -> float:
        position = _clip(self._ladder.nearest(value) + direction, 0, self.count - 1)
        return self.encode(self.nth(position)) or 0.0


Axis: TypeAlias = Options | Steps | Curve | Rounded


def has(axis: Axis, value: Any) -> bool:
    """Whether the axis can give exactly this value. An integer is not the float that it equals."""
    if isinstance(axis, Options) or axis.encode(value) is None:
        return axis.encode(value) is not None
    if isinstance(axis, Curve):
        return True
    return as_text(axis.nth(axis.nearest(value))) == as_text(value)


def axis_of(dimension: Constant | Choice | IntRange | FloatRange | RoundedRange | Normal) -> Axis:
    match dimension:
        case Constant(value):
            return Options([value])
        case Choice(options):
            return Options(options)
        case IntRange(low, high, step):
            return Steps(low, high, step, int)
        case FloatRange(low, high, log, step) if step is not None:
            steps = Steps(low, high, step, float)
            return Rounded(Curve(dimension), steps) if log else steps
        case RoundedRange(q=q) | Normal(q=q) if q is not None:
            curve = Curve(dimension)
            return Rounded(curve, _Multiples(curve, q))
    return Curve(dimension)
