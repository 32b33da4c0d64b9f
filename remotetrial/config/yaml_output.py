"""Writes plain values as YAML that means the same to our reader and to a YAML 1.1 one."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .scalars import DOUBTFUL, resolve


def to_yaml(mapping: Mapping[str, Any]) -> str:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.tag import Tag

    unwritten = Tag(suffix="tag:yaml.org,2002:str")  # the emitter fails on `''` without a tag

    def emit(value: Any) -> Iterator[Any]:
        if isinstance(value, Mapping):
            yield events.MappingStartEvent(None, None, True, flow_style=False)
            for key, item in value.items():
                yield from emit(key)
                yield from emit(item)
            yield events.MappingEndEvent()
        elif isinstance(value, list | tuple):
            flat = not any(isinstance(item, Mapping) for item in value)
            yield events.SequenceStartEvent(None, None, True, flow_style=flat)
            for item in value:
                yield from emit(item)
            yield events.SequenceEndEvent()
        else:
            text, style = _scalar(value)
            yield events.ScalarEvent(None, unwritten, (True, True, True), text, style=style)

    yaml = YAML(typ="safe", pure=True)
    yaml.width = sys.maxsize
    yaml.indent(mapping=2, sequence=4, offset=2)
    document = [events.DocumentStartEvent(), *emit(mapping), events.DocumentEndEvent()]
    stream = io.StringIO()
    yaml.emit([events.StreamStartEvent(), *document, events.StreamEndEvent()], stream)
    return stream.getvalue()


def _scalar(value: Any) -> tuple[str, str | None]:
    """The text and the quoting. The emitter adds quotes where YAML's syntax needs them."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower(), None
    if not isinstance(value, str):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value)), None  # to YAML 1.1, 1e-05 is text
    lines = value.removesuffix("\n").split("\n")
    if not all(line.isprintable() for line in lines):
        return value, '"'
    if "\n" in value:
        tidy = value[0].isalnum() and all(line == line.rstrip() for line in lines) and lines[-1]
        return value, "|" if tidy else '"'
    bare = re.match(r"[^\W\d]|[/$]|\.[a-z]|~/", value) and not DOUBTFUL.fullmatch(value)
    return value, None if bare and resolve(value) == value else "'"
