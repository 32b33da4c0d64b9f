"""`KEY=VALUE` from the command line, laid over a config's nodes."""

from __future__ import annotations

import re
from collections.abc import Sequence

import attrs

from . import machines, spaces
from .nodes import MAX_DEPTH, Node, Problem, Report, Source, fold, quoted, too_deep
from .settings import CONFIG

# Commands and patterns are full of signs that mean something else to YAML.
_TAKEN_AS_TYPED = ("command", "resume_command", "metric_pattern", "metric_file", "name", "on_end")
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|(?:'[^']*+')++)"""
_QUOTED_OR_NULL = re.compile(rf"{_QUOTED}|null|")
_PATTERN_LIST = re.compile(rf"\[\s*{_QUOTED}(?:\s*,\s*{_QUOTED})*\s*\]")


@attrs.frozen
class Override:
    head: str
    rest: tuple[str, ...]
    node: Node

    def onto(self, old: Node | None, name: str = "") -> Node:
        """The top-level value `old` after this change. `name` is its key, if that is ours."""
        path = self.rest
        if old and path:
            if name == "machines":
                old = machines.as_mappings(old)
            elif name == "space":
                old = spaces.inline(old)
        is_one_point = (
            name == "space" and old and isinstance(old.value, list) and len(old.value) == 1
        )
        if old and is_one_point and path and path[0] != "0":  # as `rerun` has it
            path = "0", ".".join(path)
        if name == "space" and path and not (old and isinstance(old.value, list)):
            path = _parameter_path(path, old)
        if name in ("goal", "repeat") and path:  # a metric's or parameter's name may hold dots
            path = (".".join(path),)
            if old and not isinstance(old.value, dict):
                raise Problem(
                    self.node,
                    f"`{name}` is no mapping here, so give all of it, as in "
                    "`--set 'goal={accuracy: maximize, latency: minimize}'`.",
                )
        return self._put(old, self.head, path, exact=name in ("space", "env", "repeat"))

    def _put(self, old: Node | None, key: str, path: tuple[str, ...], exact: bool) -> Node:
        here = self.node.named(key)
        if not path:
            return here
        step, rest = path[0], path[1:]
        if old and isinstance(old.value, list):
            if step not in map(str, range(len(old.value))):
                raise Problem(
                    here,
                    f"{quoted(key)} is a list, so a position from 0 to {len(old.value) - 1} must "
                    f"follow it, not {quoted(step)}.",
                )
            items = list(old.value)
            items[int(step)] = self._put(items[int(step)], key, rest, exact)
            return here.holding(items)
        if old is None or old.value is None:
            entries = {}
        else:  # `search: tpe` is short for `search: {name: tpe}`
            entries = dict(old.value) if isinstance(old.value, dict) else {"name": old}
        same = [
            spelling
            for spelling in entries
            if spelling == step or (not exact and _same(spelling, step))
        ]
        step = same[0] if same else step
        entries[step] = self._put(entries.get(step), step, rest, exact=fold(step) == "env")
        return here.holding(entries)


def _same(one: str, other: str) -> bool:
    find = machines.MACHINE.find
    return (find(one) or fold(one)) == (find(other) or fold(other))


def _parameter_path(path: tuple[str, ...], space: Node | None) -> tuple[str, ...]:
    """A parameter's name may hold dots, so only a last step such as `.uniform` goes deeper."""
    name = ".".join(path)
    exists = space is not None and name in space.entries()
    if len(path) > 1 and path[-1] in spaces.DIMENSION_KEYS and not exists:
        return ".".join(path[:-1]), path[-1]
    return (name,)


def key_of(text: str) -> str | None:
    """The top-level key of ours that a `KEY=VALUE` text changes."""
    return CONFIG.find(text.partition("=")[0].strip().partition(".")[0])


def parse_overrides(texts: Sequence[str], report: Report, option: str = "--set") -> list[Override]:
    overrides = []
    for rank, text in enumerate(texts, start=1):
        from .yaml_syntax import parse_yaml

        key, equals, value = text.partition("=")
        head, *rest = key.strip().split(".")
        place = Node(None, Source(report, f"{option} {key}", rank=rank))
        with place.attempt():
            if not (equals and head and all(rest)):
                raise Problem(place, "write KEY=VALUE, such as `trials=20` or `search.seed=1`.")
            if len(rest) > MAX_DEPTH:
                raise too_deep(place)
            name = CONFIG.find(key)
            is_list = name == "metric_pattern" and _PATTERN_LIST.fullmatch(value)
            if name in _TAKEN_AS_TYPED and not (is_list or _QUOTED_OR_NULL.fullmatch(value)):
                node = place.holding(value)
            else:
                node = parse_yaml(value, place.source, first_line=0)
            overrides.append(Override(head, tuple(rest), node.named(head)))
    return overrides
