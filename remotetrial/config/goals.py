"""The keys that say which point is best: `goal`, `repeat` and `warm_start`."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any

from . import values
from .nodes import Node, Problem, quoted

MOST_REPEATS = 1000
_DIRECTION = values.one_of("maximize", "minimize")
_OBJECTIVES = {"type": "object", "additionalProperties": _DIRECTION.schema, "minProperties": 1}


@values.kind({"anyOf": [_DIRECTION.schema, _OBJECTIVES]})
def goal(node: Node) -> str | Mapping[str, str]:
    if isinstance(node.value, list) or node.value == {}:
        raise node.must_be(
            "`maximize`, `minimize`, or a mapping such as `{accuracy: maximize, latency: minimize}`"
        )
    if not isinstance(node.value, dict):
        return _DIRECTION(node)
    names = [values.intact(node, name).strip() for name in node.value]
    if len({name.casefold() for name in names}) < len(names):
        raise Problem(node, "`goal` names one metric twice. Keep one of the two.")
    return dict(zip(names, map(_DIRECTION, node.value.values()), strict=True))


@values.kind({"type": "object", "additionalProperties": {"type": "array", "minItems": 1}})
def repeat(node: Node) -> Mapping[str, tuple[Any, ...]] | None:
    if not isinstance(node.value, dict):
        raise node.must_be("parameters with lists of values, such as `{seed: [0, 1, 2]}`")
    repeated = {values.intact(item, name): _listed(item) for name, item in node.entries().items()}
    if (count := math.prod(map(len, repeated.values()))) > MOST_REPEATS:
        raise Problem(
            node, f"`repeat` would run each point {count} times. The most is {MOST_REPEATS}."
        )
    return repeated or None


def _listed(node: Node) -> tuple[Any, ...]:
    """A lone number is refused: `seed: 5` may mean five seeds, or the seed 5."""
    if not isinstance(node.value, list) or not node.value:
        raise node.must_be("a list of its values under `repeat`, such as `[0, 1, 2]`")
    listed = values.each(node, values.json_value)
    if len({json.dumps(each, sort_keys=True) for each in listed}) < len(listed):
        raise Problem(
            node,
            f"{quoted(node.key)} lists a value twice under `repeat`, which would hide the spread. "
            "List each once.",
        )
    return listed


@values.kind(values.one_or_more(values.STRING))
def runs(node: Node) -> tuple[str, ...]:
    """Ids, names or folders. A folder is made absolute, and a relative one starts at the config."""

    def read(item: Node) -> str:
        path = values.local_path(item)
        is_run = not item.source.stored and os.path.isfile(path / "journal.sqlite")
        return os.path.abspath(path) if is_run else values.word(item)

    return tuple(dict.fromkeys(values.each(node, read)))
