"""A mapping with known keys: matches their spellings, reads their values, names the strays."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from .nodes import MAX_ERRORS, Node, fold, quoted, repeated, unknown
from .values import Kind


@attrs.frozen
class Key:
    """One config key. `meaning` is its description in the JSON Schema."""

    name: str
    kind: Kind[Any]
    meaning: str
    aliases: tuple[str, ...] = ()  # NNI's names for it


def setting(
    kind: Kind[Any], meaning: str, *aliases: str, default: Any = None, key: str = "", **field: Any
) -> Any:
    """A field of a settings class that is also a config key, by default of the same name."""
    declared = Key(key, kind, meaning, aliases)
    return attrs.field(default=default, metadata={Key: declared}, **field)


def keys_of(settings: type[attrs.AttrsInstance]) -> Iterator[Key]:
    for field in attrs.fields(settings):
        yield attrs.evolve(field.metadata[Key], name=field.metadata[Key].name or field.name)


class Section:
    """The keys that one mapping may hold."""

    def __init__(self, *keys: Key, advice: str = "") -> None:
        """`advice` is for an unknown key that resembles none. By default the keys are listed."""
        self.keys = {key.name: key for key in keys}
        self.advice = advice
        self.spellings = {name: key.name for key in keys for name in (*key.aliases, key.name)}
        self._folded = {fold(spelling): name for spelling, name in self.spellings.items()}

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys.values())

    def find(self, spelling: str) -> str | None:
        return self._folded.get(fold(spelling))

    def match(self, node: Node) -> dict[str, Node]:
        """The mapping's entries under their proper names. A null value counts as left out."""
        return match_keys(node, self.spellings, self.advice)

    def read(self, nodes: Mapping[str, Node]) -> dict[str, Any]:
        """The values of this section's keys, less those with a problem, which is recorded."""
        values = {}
        for name, node in nodes.items():
            if name in self.keys:
                with node.attempt():
                    before = len(node.source.report.problems)
                    value = self.keys[name].kind(node)
                    if len(node.source.report.problems) == before:
                        values[name] = value
        return values

    def pick(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in self.keys}

    def schema(self) -> dict[str, Any]:
        properties = {}
        for key in self:
            properties[key.name] = {"description": key.meaning, **key.kind.schema}
            for alias in key.aliases:
                meaning = f"NNI's name for `{key.name}`."
                properties[alias] = {"description": meaning, **key.kind.schema}
        return {"type": "object", "properties": properties, "additionalProperties": False}


def match_keys(node: Node, spellings: Mapping[str, str], advice: str = "") -> dict[str, Node]:
    """Renames a mapping's keys by `spellings`, and records the unknown and the repeated ones."""
    names = {fold(spelling): name for spelling, name in spellings.items()}
    found: dict[str, Node] = {}
    strays = 0
    for spelling, item in node.entries().items():
        name = names.get(fold(spelling))
        if name is None:
            strays += 1  # those past the limit are only counted, so they need no suggestion
            item.complain(_stray(spelling, spellings if strays <= MAX_ERRORS else {}, advice))
        elif item.value is not None and found.setdefault(name, item) is not item:
            item.source.report.problems.append(repeated(item, found[name]))
    return found


def _stray(spelling: str, spellings: Mapping[str, str], advice: str) -> str:
    # In `{password:abc}` the whole pair is one key, and its second half must not be shown.
    start, *rest = re.split("[:=]", spelling, maxsplit=1)
    if rest:
        return f"{quoted(start)} has no value. Write `key: value`, with a space after the colon."
    return unknown("key", spelling, spellings, advice) if spellings else quoted(spelling)
