"""Reads a YAML or JSON file, however an editor saved it."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

import attrs

from .json_syntax import looks_like_json, parse_json
from .nodes import Node, Problem

MAX_FILE_BYTES = 4 * 2**20


def as_text(data: bytes) -> str:
    """A file that a user wrote, in UTF-8, 16 or 32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data), errors="replace")


def load(path: Path, named_by: Node) -> Node:
    """The content of `path`. A file that cannot be read is blamed on the node that names it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        twins = [path.parent / (path.stem + end) for end in (".yml", ".yaml", ".json")]
        twin = next((each for each in twins if each != path and os.path.isfile(each)), None)
        fix = f"Did you mean {twin}?" if twin else "Check the path."
        raise Problem(named_by, f"cannot read {path}: {error.strerror}. {fix}") from None
    source = attrs.evolve(named_by.source, label=str(path), folder=path.absolute().parent)
    if len(data) > MAX_FILE_BYTES:
        raise Problem(
            Node(None, source),
            f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB. "
            "Describe a large space by lists and ranges, not point by point.",
        )
    # A stray byte is harmless in a comment. In a value, it is refused where the value is read.
    text = re.sub(r"\r\n?", "\n", as_text(data))
    # A block copied from Markdown may bring its fence along. The lines keep their numbers.
    if fenced := re.fullmatch(r"(\s*+)```\w*+ *+(\n.*)\n```\s*+", text, re.DOTALL):
        text = fenced[1] + fenced[2] + "\n"
    if looks_like_json(text):
        try:
            return parse_json(text, source).named(named_by.key)
        except Problem:
            if path.suffix.lower().startswith(".json"):
                raise
    from .yaml_syntax import parse_yaml

    return parse_yaml(text, source).named(named_by.key)
