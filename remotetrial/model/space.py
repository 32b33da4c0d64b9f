"""Search spaces, as the config reader gives them to the samplers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs


@attrs.frozen
class Constant:
    value: Any


@attrs.frozen
class Choice:
    """One of the options, untouched. An option may be any JSON value."""

    options: tuple[Any, ...]


@attrs.frozen
class IntRange:
    """`low`, `low + step`, ... up to and including `high`."""

    low: int
    high: int
    step: int = 1


@attrs.frozen
class FloatRange:
    """A range of real numbers with both ends included. Steps count from `low`."""

    low: float
    high: float
    log: bool = False
    step: float | None = None


@attrs.frozen
class RoundedRange:
    """NNI's `quniform` and `qloguniform`: clip(round(x / q) * q, low, high), always a float."""

    low: float
    high: float
    q: float
    log: bool = False


@attrs.frozen
class Normal:
    """NNI's `normal`, `lognormal` and, with `q`, their rounded forms."""

    mu: float
    sigma: float
    log: bool = False
    q: float | None = None


@attrs.frozen
class Branch:
    """One option of a nested choice. A trial gets `{"_name": name, **drawn}`."""

    name: Any
    dimensions: Mapping[str, Dimension]


@attrs.frozen
class Nested:
    branches: tuple[Branch, ...]


Dimension: TypeAlias = Constant | Choice | IntRange | FloatRange | RoundedRange | Normal | Nested


@attrs.frozen
class Product:
    """Each name varies on its own. With no names, the space is one empty point."""

    dimensions: Mapping[str, Dimension] = attrs.field(factory=dict)


@attrs.frozen
class Points:
    """Exactly these points, in order, repeats included."""

    points: tuple[Mapping[str, Any], ...]


Space: TypeAlias = Product | Points
