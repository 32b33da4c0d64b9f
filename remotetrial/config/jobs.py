"""The config of a job: the words of `exec`, laid over the user's defaults."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from ..template import without_placeholders
from .files import load
from .nodes import Node, Problem, Report, Source, quoted
from .overrides import key_of
from .reading import read_experiment
from .settings import CONFIG, Config

_OF_SWEEPS = (
    *("space", "search", "pruner", "trials", "duration", "storage", "nodes", "compat"),
    *("repeat", "target", "warm_start"),
)


def defaults_file() -> Path:
    return Path.home() / ".remotetrial" / "defaults.yml"


def read_job(
    words: Sequence[str], options: Mapping[str, tuple[str, str | None]], overrides: Sequence[str]
) -> Config:
    """`options` holds, by config key, an option's name and its value if it was given."""
    with Report() as report:
        caller = Node(None, Source(report))
        root = load(defaults_file(), caller) if defaults_file().exists() else caller
        entries = {} if root.value is None else root.entries()
        for key, node in entries.items():
            _refuse_sweep_key(CONFIG.find(key), node)
            if key == "on":
                raise Problem(node, "the key for `--on` is `machines`.")
        for text in overrides:
            _refuse_sweep_key(key_of(text), caller)
        given = {"command": ("", _command(words)), **options}
        if {"code", "cwd"}.isdisjoint([*map(CONFIG.find, entries), *map(key_of, overrides)]):
            given["code"] = "", "."
        for key, (option, value) in given.items():
            if value is not None:
                entries = {old: node for old, node in entries.items() if CONFIG.find(old) != key}
                entries[key] = Node(value, Source(report, option), key=key)
        config = read_experiment(Node(entries, root.source), overrides)
        if config.search.criteria.objectives:
            raise Problem(caller, "a job has one value, so its `goal` is `maximize` or `minimize`.")
    return attrs.evolve(config, is_job=True)


def _refuse_sweep_key(key: str | None, node: Node) -> None:
    if key == "command":
        raise Problem(node, "`exec` takes its command after `--`. Leave `command` out.")
    if key in _OF_SWEEPS:
        raise Problem(
            node,
            f"{quoted(key)} is not for `exec`, which runs one command on one machine. Put it in "
            "a config, for `remotetrial run`.",
        )


def _command(words: Sequence[str]) -> str:
    if len(words) == 1:
        return without_placeholders(words[0], but="output_dir")
    program = shlex.quote(words[0])
    if program == words[0] and "=" in program:  # a shell would take it for a variable
        program = f"'{program}'"
    return without_placeholders(f"{program} {shlex.join(words[1:])}")
