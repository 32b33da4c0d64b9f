"""The `space` key, in our forms and in NNI's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ..model.space import (
    Branch,
    Choice,
    Constant,
    Dimension,
    FloatRange,
    IntRange,
    Nested,
    Normal,
    Points,
    Product,
    RoundedRange,
    Space,
)
from . import values
from .files import load
from .nodes import Node, Problem, fold, listed, quoted, unknown
from .sections import match_keys
from .space_hints import hint_for
from .wandb import refuse_sweep

_FORMS = ("choice", "uniform", "loguniform", "int")
DIMENSION_KEYS = (*_FORMS, "step", "_type", "_value")
_ADVICE = (
    "A parameter is a list such as `[32, 64]`, or a range such as `{int: [1, 9]}`, "
    "`{uniform: [0, 1]}` or `{loguniform: [1e-5, 1e-1]}`. Parameters inside another get dotted "
    "names, such as `model.depth`. To give every trial the same mapping, write `[{...}]`."
)
_NNI_ARGUMENTS = {
    "choice": (),
    "randint": ("low", "high"),
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
    "quniform": ("low", "high", "q"),
    "qloguniform": ("low", "high", "q"),
    "normal": ("mu", "sigma"),
    "lognormal": ("mu", "sigma"),
    "qnormal": ("mu", "sigma", "q"),
    "qlognormal": ("mu", "sigma", "q"),
}

_OPTIONS = {"type": "array", "minItems": 1}
_BOUNDS = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
_DIMENSION = {
    "minItems": 1,
    "properties": {
        **{form: _OPTIONS if form == "choice" else _BOUNDS for form in _FORMS},
        "step": {"type": "number", "exclusiveMinimum": 0},
        "_type": {"enum": list(_NNI_ARGUMENTS)},
        "_value": _OPTIONS,
    },
    "additionalProperties": False,
}
_SCHEMA = {
    "anyOf": [
        {"type": "object", "additionalProperties": _DIMENSION},
        {**_OPTIONS, "items": {"type": "object"}},
        values.STRING,
    ]
}


def inline(node: Node) -> Node:
    """The space itself, where `node` names its file."""
    if isinstance(node.value, str):
        node = load(values.local_path(node), node)
    refuse_sweep(node)
    return node


@values.kind(_SCHEMA)
def space(node: Node) -> Space:
    node = inline(node)
    if isinstance(node.value, dict):
        return Product(_dimensions(node.value))
    if not isinstance(node.value, list) or not node.value:
        raise node.must_be("a mapping of names to their values, or a list of points")
    return Points(values.each(node, _point))


def batch_points(node: Node) -> Node:
    """NNI's Batch tuner lists its points as the options of one choice, under any name."""
    node = inline(node)
    if isinstance(node.value, list):
        return node
    if len(node.entries()) == 1:
        [options] = node.entries().values()
        if isinstance(options.value, dict):
            keys = _dimension_keys(options)
            options = keys.get("_value") or keys.get("choice") or options
        if isinstance(options.value, list):
            return options
    raise Problem(node, "the Batch tuner needs a space of one `choice`, with a mapping per trial.")


def _point(node: Node) -> Any:
    if not isinstance(node.value, dict):
        raise node.must_be("a list of points such as `{lr: 0.1}`")
    return values.json_value(node)


def _dimensions(nodes: Mapping[str, Node]) -> dict[str, Dimension]:
    dimensions = {}
    for name, node in nodes.items():
        with node.attempt():
            dimensions[values.intact(node, name)] = _dimension(node)
    return dimensions


def _dimension_keys(node: Node) -> dict[str, Node]:
    names = [*DIMENSION_KEYS]
    if len(node.entries()) == 1 and not {*map(fold, node.entries())} & {"type", "value"}:
        names = [*_FORMS, "step"]  # alone, a key is no misspelling of one of NNI's pair
    keys = match_keys(node, {key: key for key in names}, _ADVICE)
    return {key: item if key == "step" else item.named(node.key) for key, item in keys.items()}


def _is_ours(node: Node) -> bool:
    """Whether a mapping has the keys of one of our forms, or NNI's with one of its types."""
    keys = {fold(key): item for key, item in node.entries().items() if item.value is not None}
    if keys.keys() == {"type", "value"}:
        return fold(str(keys["type"].value)) in _NNI_ARGUMENTS
    return len(forms := keys.keys() - {"step"}) == 1 and forms <= {*_FORMS}


def _dimension(node: Node) -> Dimension:
    if isinstance(node.value, list):
        return _choice(node)
    if node.text == "":
        raise Problem(node, f"{quoted(node.key)} has no value. Give a list, a range, or `null`.")
    if not isinstance(node.value, dict):
        return Constant(values.json_value(node))
    if not _is_ours(node) and (hint := hint_for(node)):
        raise Problem(
            node,
            f"{quoted(node.key)} cannot be written with {listed(node.value)}. "
            f"Write `{hint.form}` as its value. {hint.remark}".rstrip(),
        )
    before = len(node.source.report.problems)
    keys = _dimension_keys(node)
    if len(node.source.report.problems) > before:
        raise node.source.report.problems.pop()
    if keys.keys() == {"_type", "_value"}:
        return _nni_dimension(keys["_type"].named("_type"), keys["_value"])
    step = keys.pop("step", None)
    if len(keys) != 1 or not keys.keys() <= {*_FORMS}:
        raise Problem(
            node,
            f"{quoted(node.key)} needs exactly one of {listed(_FORMS)}, "
            "or both `_type` and `_value`.",
        )
    [(form, given)] = keys.items()
    if step and form not in ("int", "uniform"):
        raise Problem(step, f"`step` goes with `int` and `uniform`, not `{form}`. Remove it.")
    if form == "choice":
        return _choice(given)
    low, high = _arguments(given, form, ("low", "high"))
    if form == "int":
        low, high = map(values.integer(), given.items())
        return IntRange(low, high, values.integer(1)(step) if step else 1)
    if step and values.number(step) <= 0:
        raise step.must_be("above 0")
    width = float(values.number(step)) if step else None
    return FloatRange(float(low), float(high), form == "loguniform", width)


def _nni_dimension(type_: Node, given: Node) -> Dimension:
    form = fold(values.word(type_))
    if form not in _NNI_ARGUMENTS:
        raise Problem(type_, unknown("`_type`", values.word(type_), _NNI_ARGUMENTS))
    if form == "choice":
        return _choice(given)
    if form == "randint" and isinstance(given.value, list) and len(given.value) == 1:
        given = given.holding([0, *given.value])  # the form of NNI's first releases
    first, second, *rest = _arguments(given, form, _NNI_ARGUMENTS[form])
    if form == "randint":
        if math.ceil(first) == math.ceil(second):
            raise Problem(given, f"{quoted(given.key)} is empty: `randint` leaves `high` out.")
        return IntRange(math.ceil(first), math.ceil(second) - 1)
    q = float(rest[0]) if rest else None
    if "normal" in form:
        return Normal(float(first), float(second), "log" in form, q)
    if q is None:
        return FloatRange(float(first), float(second), "log" in form)
    return RoundedRange(float(first), float(second), q, "log" in form)


def _arguments(node: Node, form: str, names: tuple[str, ...]) -> list[float]:
    opening = f"{quoted(node.key)}: `{form}`"
    if not isinstance(node.value, list) or len(node.value) != len(names):
        raise Problem(node, f"{opening} takes {len(names)} numbers. Write [{', '.join(names)}].")
    given = dict(zip(names, map(values.number, node.items()), strict=True))
    if given.get("low", 0) > given.get("high", 0):
        raise Problem(node, f"{opening} has its low end above its high end. Swap them.")
    if "log" in form and given.get("low", 1) <= 0:
        raise Problem(node, f"{opening} needs ends above 0. Give values (1e-5), not exponents.")
    for name in ("sigma", "q"):
        if given.get(name, 1) <= 0:
            raise Problem(node, f"{opening} needs `{name}` above 0.")
    return list(given.values())


def _choice(node: Node) -> Choice | Nested:
    if not isinstance(node.value, list) or not node.value:
        raise node.must_be("a list of one or more choices")
    if all(isinstance(option.value, dict) and "_name" in option.value for option in node.value):
        return Nested(values.each(node, _branch))
    return Choice(values.each(node, values.json_value))


def _branch(node: Node) -> Branch:
    nodes = dict(node.entries())
    return Branch(values.json_value(nodes.pop("_name")), _dimensions(nodes))


def leaves(dimensions: Mapping[str, Dimension]) -> Iterator[tuple[str, Dimension]]:
    """Each dimension that is not a nested choice, at any depth."""
    for name, dimension in dimensions.items():
        if isinstance(dimension, Nested):
            for branch in dimension.branches:
                yield from leaves(branch.dimensions)
        else:
            yield name, dimension


def count_listed(dimensions: Mapping[str, Dimension]) -> int | None:
    """How many points a space of lists and constants has. None if it holds a range."""
    total = 1
    for dimension in dimensions.values():
        if isinstance(dimension, Nested):
            counts = [count_listed(branch.dimensions) for branch in dimension.branches]
            if None in counts:
                return None
            total *= sum(filter(None, counts))
        elif isinstance(dimension, Choice):
            total *= len(dimension.options)
        elif not isinstance(dimension, Constant):
            return None
    return total


def fixed_value(space: Space, name: str) -> Constant | None:
    """The one value that every point has for this name, if there is one."""
    if isinstance(space, Points):
        texts = {repr(point[name]) if name in point else None for point in space.points}
        return Constant(space.points[0][name]) if len(texts) == 1 and None not in texts else None
    match space.dimensions.get(name):
        case Constant(value) | Choice([value]):
            return Constant(value)
    return None


def without(space: Space, name: str) -> Space:
    if isinstance(space, Points):
        return Points(tuple({k: v for k, v in each.items() if k != name} for each in space.points))
    return Product({k: v for k, v in space.dimensions.items() if k != name})
