"""Reads a whole config, from a file or from a run's record, and describes it as a JSON Schema."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from ..errors import ConfigError
from ..model.machine import LOCAL, Machine
from ..template import Template
from . import supplies
from .continuing import check_continuing
from .files import load
from .machines import DEFAULTS, with_defaults
from .nni import NNI_KEYS, Translation, match_top
from .nodes import Node, Problem, Report, Source, fold, from_python, unknown
from .overrides import parse_overrides
from .searches import search_settings
from .settings import (
    CONFIG,
    ENVIRONMENT,
    RUN,
    TRIAL,
    Config,
    EnvironmentSettings,
    RunSettings,
    SearchSettings,
    TrialSettings,
    drop_copying_keys,
)
from .shell_text import note_shell_slips
from .spaces import batch_points
from .wandb import refuse_sweep
from .warnings import gpu_warnings, idle_settings, space_warnings
from .windows_paths import in_shell_text


def read_config(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Config:
    """Reads a YAML or JSON file in either vocabulary, with `KEY=VALUE` overrides laid over it.

    Raises `ConfigError` with all the file's errors. Connects to nothing, and reads no secret.
    """
    file = Path(os.path.expanduser(path))
    with Report() as report:
        caller = Node(None, Source(report))
        if file.suffix in (".py", ".sh", ".ipynb"):
            raise Problem(
                caller,
                f"{file} is a program, and a config is needed: a YAML file that names it in "
                "`command`. `remotetrial init` writes one.",
            )
        root = load(file, caller)
        if root.value is None:
            raise Problem(root, "the file is empty. Start with `command: python train.py`.")
        refuse_sweep(root)
        config = read_experiment(root, overrides)
    return attrs.evolve(config, source=file.absolute())


def restore_config(mapping: Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    """Reads what `dump_config` gave. No file or folder that it names needs to exist still."""
    with Report() as report:
        source = Source(report, "the run's config", stored=True)
        return read_experiment(from_python(mapping, source), overrides)


def read_experiment(root: Node, overrides: Sequence[str]) -> Config:
    translation = _our_keys(root, overrides)
    root, root_keys = Node(None, root.source), root.entries()
    nodes = translation.nodes
    needs_command = not root.source.stored or "command" in root_keys
    if needs_command and "command" not in {*nodes, *translation.refused}:
        root.complain("`command` is missing. Add one, such as `command: python train.py`.")
    drop_copying_keys(nodes)
    if not (nodes.keys() & {"code", "cwd"} or root.source.stored):
        nodes["code"] = root.named("code").holding(".")

    values = CONFIG.read(nodes)
    for name in ("command", "resume_command", "setup"):
        if name in values:
            note_shell_slips(nodes[name])
            if values[name] and not nodes[name].source.stored:
                data = dict(values.get("data") or ())
                values[name] = in_shell_text(values[name], values.get("code"), data)
    unread = translation.refused | (nodes.keys() - values.keys())
    nni = "compat" in values
    if nni:
        values.setdefault("ignore_files", (".nniignore",))
        if "search" in values and values["search"].name == "pbt":
            values.setdefault("resumable", True)
        if not values.keys() & {"gpus", "gpu_memory"}:
            values = {"gpus": 0, "gpu_bind": "off"} | values
    search = search_settings(root, nodes, values, unread, nni=nni)
    # A stored command was checked before.
    for name in {"command", "resume_command"} & values.keys():
        if any(not nodes[key].source.stored for key in {name, "space", "search"} & {*nodes}):
            known = None if unread & {"space", "search"} else search
            _check_command(nodes[name], values[name], known, literal=nni)

    trial = TrialSettings(**TRIAL.pick(values))
    if not (root.source.report.problems or all(node.source.stored for node in nodes.values())):
        check_continuing(nodes, values.get("command", ""), trial, search, nni=nni)
    environment = EnvironmentSettings(**ENVIRONMENT.pick(values))
    supplies.check(nodes, environment)
    in_place = environment.code if nni and translation.local_platform else None
    listed, defaults = _machines(nodes, values, in_place), DEFAULTS.pick(values)
    machines = with_defaults(listed, defaults)
    config = Config(
        command=values.get("command", ""),
        trial=trial,
        environment=environment,
        search=search,
        run=RunSettings(**RUN.pick(values)),
        machines=machines,
        listed_machines=listed,
        machine_defaults=defaults,
        compat="nni" if nni else None,
    )
    warnings = [*idle_settings(trial, machines), *gpu_warnings(config)]
    if not (nni or root.source.report.problems):
        warnings += space_warnings(search, config.command)
    return attrs.evolve(config, notes=(*root.source.report.notes.values(), *warnings))


def _our_keys(root: Node, texts: Sequence[str]) -> Translation:
    """Overrides of NNI's blocks apply before the translation, and those of our keys after it."""
    nodes = match_top(root)
    blocks = {fold(name): name for name in NNI_KEYS}
    ours = []
    for override in parse_overrides(texts, root.source.report):
        with root.attempt():
            if name := CONFIG.find(override.head):
                ours.append((name, override))
            elif name := blocks.get(fold(override.head)):
                nodes[name] = override.onto(nodes.get(name))
            else:
                known = [*NNI_KEYS, *CONFIG.spellings]
                advice = f"{CONFIG.advice} A parameter is set with `--set space.NAME=VALUE`."
                override.node.complain(unknown("key", override.head, known, advice))
    replaced = {name for name, override in ours if not override.rest}
    translation = Translation(root, _without_nulls(nodes), replaced)
    nodes = translation.nodes
    for name, override in ours:
        old = nodes.get(name)
        if old is None and name == "machines":
            old = root.named(name).holding(LOCAL)
        if old is None or override.rest or old.source.rank < override.node.source.rank:
            with root.attempt():
                nodes[name] = override.onto(old, name)
    nodes = translation.nodes = _without_nulls(nodes)
    if translation.batch and "space" in nodes:
        with root.attempt():
            nodes["space"] = batch_points(nodes.pop("space"))
    return translation


def _without_nulls(nodes: Mapping[str, Node]) -> dict[str, Node]:
    return {name: node for name, node in nodes.items() if node.value is not None}


def _check_command(node: Node, command: str, search: SearchSettings | None, literal: bool) -> None:
    """With no `search`, the parameters' names are unknown and only the syntax is checked."""
    try:
        template = Template(command, literal=literal)
        if search is None:
            return
        for names in search.parameter_names():
            template.check(names)
            if literal and any("{{" + name + "}}" in command for name in names):
                node.note(
                    "an NNI file's command has no placeholders. To have them, name it `command` "
                    "in the file, and leave out `compat`."
                )
    except ConfigError as error:
        node.complain(str(error))


def _machines(
    nodes: Mapping[str, Node], values: Mapping[str, Any], in_place: Path | None
) -> tuple[Machine, ...]:
    machines = values.get("machines", (Machine(),))
    for name in DEFAULTS.pick(values):
        if all(getattr(machine, name) is not None for machine in machines):
            nodes[name].note(f"`{name}` has no effect here: every machine sets its own.")
    return tuple(
        attrs.evolve(machine, cwd=machine.cwd or str(in_place))
        if in_place and machine.host == LOCAL
        else machine
        for machine in machines
    )


def schema() -> dict[str, Any]:
    """Describes the documented spellings. The reader also takes other cases and quoted numbers."""
    top = CONFIG.schema()
    top["properties"] |= {
        name: {"description": "An NNI key: see docs/reference/nni.md."} for name in NNI_KEYS
    }
    top["properties"]["$schema"] = {"type": "string"}
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "remotetrial config"}
    return copy.deepcopy(heading | top)
