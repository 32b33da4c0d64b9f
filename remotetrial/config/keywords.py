"""Parts of a config given on their own: as Python keywords, or to a run that is under way."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from ..model.machine import Machine
from . import supplies
from .dump import dump_machines
from .machines import DEFAULTS, MACHINE, machines
from .nodes import Node, Problem, Report, Source, from_python, listed, quoted
from .overrides import parse_overrides
from .reading import restore_config
from .searches import search_settings
from .sections import Section
from .settings import (
    CONFIG,
    ENVIRONMENT,
    RUN,
    SEARCH,
    TRIAL,
    EnvironmentSettings,
    RunSettings,
    SearchSettings,
    TrialSettings,
    drop_copying_keys,
)
from .values import duration

_CHANGEABLE = ("concurrency", "trials", "duration", "target", "unattended", "machines")
_OF_EVERY_MACHINE = ("leave_free", "gpu_indices")  # they have no top-level key

Notify: TypeAlias = Callable[[str], None] | None


@contextlib.contextmanager
def _reading(notify: Notify) -> Iterator[Report]:
    """`notify` hears of the values that may not do what their author thinks."""
    with Report() as report:
        yield report
    if notify:
        for note in report.notes.values():
            notify(note)


def read_machines(value: Any, notify: Notify = None) -> tuple[Machine, ...]:
    """From None, a host, a `Machine`, a mapping, a list of those, or a YAML file's path."""
    if value is None:
        return (Machine(),)
    if isinstance(value, os.PathLike):
        value = os.path.abspath(os.path.expanduser(value))
    with _reading(notify) as report:
        return machines(from_python(value, Source(report), "machines"))


def read_trial(keys: Mapping[str, Any], notify: Notify = None) -> TrialSettings:
    """From the trial keys. Here and below, a value of None counts as left out."""
    with _reading(notify) as report:
        nodes = TRIAL.match(from_python(keys, Source(report)))
        values = TRIAL.read(nodes)
        if values.get("summary") == "best":
            nodes["summary"].complain(
                "`summary: best` needs a `goal`, which only a search has. Use `search`, or pick "
                "from the result's `intermediate`."
            )
        return TrialSettings(**values)


def read_environment(keys: Mapping[str, Any], notify: Notify = None) -> EnvironmentSettings:
    """From the environment keys. `code` starts at the current folder, and defaults to none."""
    with _reading(notify) as report:
        nodes = ENVIRONMENT.match(from_python(keys, Source(report)))
        drop_copying_keys(nodes)
        settings = EnvironmentSettings(**ENVIRONMENT.read(nodes))
        if settings.code is None:  # the current folder may change
            settings = attrs.evolve(settings, data=tuple(settings.data_sources.items()))
        supplies.check(nodes, settings)
        return settings


def read_run(keys: Mapping[str, Any]) -> RunSettings:
    with Report() as report:
        return RunSettings(**RUN.read(RUN.match(from_python(keys, Source(report)))))


def read_search(
    space: Any, keys: Mapping[str, Any], notify: Notify = None
) -> tuple[TrialSettings, SearchSettings]:
    """From a space, and the trial and search keys mixed."""
    section = Section(*TRIAL, *SEARCH)
    with _reading(notify) as report:
        root = from_python({**keys, "space": space}, Source(report))
        nodes = section.match(root)
        values = section.read(nodes)
        search = search_settings(root, nodes, values, nodes.keys() - values.keys())
        return TrialSettings(**TRIAL.pick(values)), search


def read_time(text: str, option: str) -> float:
    with Report() as report:
        return duration(Node(text, Source(report), key=option))


def read_changes(
    texts: Sequence[str], machine_keys: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """`KEY=VALUE` changes to a live run, whose machines are `machine_keys`.

    A change to some of the machines' keys gives `machines` as listed, and their `defaults`.
    """
    with Report() as report:
        nodes: dict[str, Node] = {}
        changes: dict[str, Any] = {}
        tweaks: list[str] = []
        for text, change in zip(texts, parse_overrides(texts, report, "set"), strict=False):
            with change.node.attempt():
                name, value = CONFIG.find(change.head), change.node.value
                if name in DEFAULTS.keys or (name == "machines" and change.rest):
                    tweaks.append(text)
                elif MACHINE.find(change.head) in _OF_EVERY_MACHINE:
                    count = len((machine_keys or {}).get("machines", ()))
                    tweaks += (f"machines.{at}.{text.lstrip()}" for at in range(count))
                elif name not in _CHANGEABLE or change.rest:
                    key = quoted(".".join([change.head, *change.rest]))
                    raise Problem(
                        change.node,
                        f"{key} cannot be changed in a live run, only {listed(_CHANGEABLE)} and "
                        "machines' keys. For other keys, stop the run and use `resume --set`.",
                    )
                elif (name, value) in (("unattended", None), ("concurrency", 0)):
                    changes[name] = value
                else:
                    nodes[name] = change.node
        changes |= CONFIG.read(nodes)
    if tweaks:
        listing = {"machines": dump_machines(changes["machines"])} if "machines" in changes else {}
        config = restore_config({**(machine_keys or {}), **listing}, tweaks)
        changes |= {"machines": config.listed_machines, "defaults": dict(config.machine_defaults)}
    return changes
