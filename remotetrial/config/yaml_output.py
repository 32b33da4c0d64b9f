"""Writes plain values as YAML that means the same to our reader and to a YAML 1.1 one."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .scalars import DOUBTFUL, resolve


def to_yaml(mapping: Mapping[str, Any]) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    Representer.add_representer(str, _text)
    Representer.add_representer(float, _float)
    Representer.add_representer(list, _list)
    Representer.add_representer(tuple, _list)
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer, yaml.width, yaml.default_flow_style = Representer, sys.maxsize, False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(dict(mapping), stream := io.StringIO())
    return stream.getvalue()


def _list(representer: Any, items: Sequence[Any]) -> Any:
    is_flat = not any(isinstance(item, Mapping) for item in items)
    return representer.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


def _float(representer: Any, value: float) -> Any:
    text = re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # to YAML 1.1, 1e-05 is text
    return representer.represent_scalar("tag:yaml.org,2002:float", text)


def _text(representer: Any, value: str) -> Any:
    """ruamel would leave `no` and `1:30` bare. It adds the quotes that YAML's syntax needs."""
    lines = value.removesuffix("\n").split("\n")
    style: str | None
    if not all(line.isprintable() for line in lines):
        style = '"'
    elif "\n" in value:
        tidy = value[0].isalnum() and all(line == line.rstrip() for line in lines) and lines[-1]
        style = "|" if tidy else '"'
    else:
        bare = re.match(r"[^\W\d]|[/$]|\.[a-z]|~/", value) and not DOUBTFUL.fullmatch(value)
        style = None if bare and resolve(value) == value else "'"
    return representer.represent_scalar("tag:yaml.org,2002:str", value, style)
