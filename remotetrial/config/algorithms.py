"""The `search` and `pruner` keys. Names are checked here, and options by the search itself."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import attrs

from . import values
from .nodes import Node, Problem, fold, quoted, repeated, unknown
from .scalars import resolve

BUDGET_SAMPLERS = ("hyperband", "bohb", "asha", "pbt")  # they add the parameter TRIAL_BUDGET
BLIND_SAMPLERS = ("grid", "random", "qmc", "bruteforce")  # they never look at a result
PORTABLE_PRUNERS = ("median", "percentile", "medianstop", "threshold")  # machines can apply them
FINITE_SAMPLERS = ("grid", "bruteforce")
MULTI_SAMPLERS = (*BLIND_SAMPLERS, "tpe", "gp", "nsgaii", "nsgaiii")  # for several objectives
SAMPLERS = (*BLIND_SAMPLERS, "tpe", "cmaes", "gp", "nsgaii", "nsgaiii", *BUDGET_SAMPLERS)
PRUNERS = (
    "median",
    "medianstop",
    "percentile",
    "hyperband",
    "successivehalving",
    "threshold",
    "patient",
    "wilcoxon",
    "nop",
)
_SEED = values.integer(0, 2**32 - 1)


@attrs.frozen
class Algorithm:
    """A sampler or a pruner by its lower-case name, with its own options."""

    name: str
    seed: int | None = None
    options: Mapping[str, Any] = attrs.field(factory=dict)


def _algorithm(role: str, names: tuple[str, ...], *, needs_name: bool) -> values.Kind[Algorithm]:
    """A name that may be left out, and is, comes back empty for the default to fill."""

    def read_name(node: Node) -> str:
        name = fold(values.word(node)).removesuffix(role).replace("gridsearch", "grid")
        if name not in names:
            raise Problem(node, unknown(role, values.word(node), names))
        return name

    def read(node: Node) -> Algorithm:
        if not isinstance(node.value, dict):
            return Algorithm(read_name(node))
        nodes: dict[str, Node] = {}
        for spelling, item in node.value.items():
            name = _keyword(spelling)
            if item.value is not None and nodes.setdefault(name, item) is not item:
                raise repeated(item, nodes[name])
        if "name" not in nodes and needs_name:
            raise Problem(node, f"{quoted(node.key)} has no `name`. Add one, such as `{names[0]}`.")
        name = read_name(nodes.pop("name")) if "name" in nodes else ""
        seed = nodes.pop("seed", None)
        options = {keyword: _option(item) for keyword, item in nodes.items()}
        return Algorithm(name, _SEED(seed) if seed else None, options)

    named = {"enum": list(names)}
    properties = {"name": named, "seed": _SEED.schema}
    required = ["name"] if needs_name else []
    schema = {"anyOf": [named, {"type": "object", "properties": properties, "required": required}]}
    return values.Kind(schema, read)


def _keyword(spelling: str) -> str:
    """`nStartupTrials` and `N-STARTUP-TRIALS` as Python's `n_startup_trials`."""
    keyword = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|-", "_", spelling).lower()
    return "R" if keyword == "r" else keyword  # Hyperband's budget


def _option(node: Node) -> Any:
    """No option takes text that looks like a number or a boolean, so quotes can be dropped."""
    if isinstance(node.value, str) and (value := resolve(node.value.strip())) is not None:
        node = node.holding(value)
    return values.json_value(node)


sampler = _algorithm("sampler", SAMPLERS, needs_name=False)
pruner = _algorithm("pruner", PRUNERS, needs_name=True)
