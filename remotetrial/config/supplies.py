"""The values of `requirements`, `data` and `image`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeAlias

from . import values
from .nodes import Node, Problem, quoted
from .values import STRING, kind, one_or_more

if TYPE_CHECKING:
    from .settings import EnvironmentSettings

Data: TypeAlias = tuple[tuple[str, Path | None], ...]
"""Each path in the copy, with its source here unless that is the same path under `code`."""

_LOGIN = re.compile(r"https?://[^/\s]*@")


@kind(one_or_more(STRING))
def requirements(node: Node) -> Path | tuple[str, ...]:
    if isinstance(node.value, list):
        return values.each(node, _package)
    path = Path(values.local_file(node))
    if path.suffix in (".yml", ".yaml"):
        raise Problem(
            node,
            f"`requirements` takes no conda file. Use `setup: conda env update -q -n ml -f "
            f"{path.name} && conda activate ml` instead.",
        )
    if path.name in ("uv.lock", "poetry.lock", "Pipfile", "Pipfile.lock"):
        raise node.must_be("a requirements file or a `pyproject.toml`, whose `uv.lock` is used")
    if not (node.source.stored or path.is_file()):
        raise Problem(
            node,
            f"`requirements` names {path}, which is not a file here. Packages are written as a "
            "list, such as `[torch, tqdm]`.",
        )
    return path if node.source.stored else path.parent.resolve() / path.name


def _package(node: Node) -> str:
    text = values.text(node).strip()
    if _LOGIN.search(text) and not re.search(r"://[^/\s]*\$\{\w+\}@", text):
        raise Problem(node, "a password would be stored with the run. Put it in `~/.netrc`.")
    if re.fullmatch(r"[^-\s]\S*\.(txt|toml|in)", text):
        raise Problem(
            node, f"{quoted(text)} is a file. Write `requirements: {text}`, with no list."
        )
    return text


@kind({"anyOf": [one_or_more(STRING), {"type": "object", "additionalProperties": STRING}]})
def data(node: Node) -> Data:
    if isinstance(node.value, dict):
        found: Data = tuple(
            (_place(item.holding(name)), Path(values.local_file(item)))
            for name, item in node.entries().items()
        )
    else:
        found = tuple((name, None) for name in values.each(values.comma_separated(node), _place))
    found = tuple(dict.fromkeys(found))
    for at, (name, _) in enumerate(found):
        for other, _ in found[:at] + found[at + 1 :]:
            if f"{name}/".startswith(f"{other}/"):
                raise Problem(node, f"in `data`, {quoted(other)} already holds {quoted(name)}.")
    return found


def _place(node: Node) -> str:
    text = values.word(node)
    path = PurePosixPath(text.replace("\\", "/"))
    if re.match(r"[/~$]|\w:", text) or ".." in path.parts or not path.parts:
        raise node.must_be(
            "a path inside `code`", "For files elsewhere, write `data: {data: ~/datasets/mine}`."
        )
    return str(path)


@kind(STRING)
def image(node: Node) -> str:
    name = values.text(node).strip()
    if not re.fullmatch(r"[\w/~$]\S*", name) or _LOGIN.search(name):
        raise node.must_be("an image's name, such as `python:3.12`, or a path on the machines")
    return name


def check(nodes: Mapping[str, Node], settings: EnvironmentSettings) -> None:
    """These keys, beside the others of the environment."""
    if settings.data and settings.cwd:
        nodes["data"].complain("`data` appears in the copy of `code`, and `cwd` means no copy.")
    elif settings.data and not nodes["data"].source.stored:
        for source in settings.data_sources.values():
            if not os.path.exists(source):
                has_glob = re.search(r"[*?]", source.name)
                fix = "Name its folder: patterns are not expanded." if has_glob else "Correct it."
                nodes["data"].complain(f"`data` names {source}, which is not here. {fix}")
            elif settings.code and settings.code.is_relative_to(source.resolve()):
                nodes["data"].complain(f"`data` names {source}, which holds all of `code`.")
    if settings.requirements is not None and re.search(r"\bpip3? +install", settings.setup or ""):
        nodes["setup"].note(
            "`pip install` in `setup` cannot change the environment of `requirements`, which "
            "other runs share. List those packages there."
        )
