"""A config in our own keys, as plain values that read back as the same experiment."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ..model import space as spaces
from ..model.machine import Machine, Slurm
from ..model.secrets import variable_in
from .algorithms import Algorithm
from .settings import Config

_URL_SECRET = re.compile(r"://[^/:]*:.+@|[?&;][^=&;]*(pass|pwd|token|secret)", re.IGNORECASE)


def dump_config(config: Config) -> dict[str, Any]:
    """JSON values with the space inline and absolute paths. Each secret is a `${VARIABLE}`."""
    trial, environment, search = config.trial, config.environment, config.search
    keys = {
        "command": config.command or None,
        "compat": config.compat,
        **attrs.asdict(trial, recurse=False),
        **attrs.asdict(environment, recurse=False),
        **attrs.asdict(search, recurse=False),
        **attrs.asdict(config.run, recurse=False),
        "machines": dump_machines(config.machines),
    }
    keys = {"search" if name == "sampler" else name: value for name, value in keys.items()}
    keys["space"] = _space(search.space)
    if memory := trial.reserved_mib:
        keys["gpu_memory"] = f"{memory}MB" if memory % 1024 else f"{memory // 1024}GB"
    for name in ("timeout", "duration", "lost_after", "unattended", "grace", "yield_after"):
        if keys[name] and not keys[name] % 1:
            keys[name] = int(keys[name])
    if search.storage and _URL_SECRET.search(search.storage):
        keys["storage"] = "${REMOTETRIAL_STORAGE}"
    if environment.cwd:
        del keys["ignore_files"]
    if len(trial.metric_pattern) == 1:
        keys["metric_pattern"] = trial.metric_pattern[0]
    is_listed = all(source is None for _, source in environment.data)
    keys["data"] = list(dict(environment.data)) if is_listed else environment.data_sources
    for name in ("env", "artifacts", "preload", "data", "metric_pattern"):
        keys[name] = keys[name] or None
    keys["warm_start"] = search.warm_start or None
    return {name: _plain(value) for name, value in keys.items() if value is not None}


def dump_machines(machines: Iterable[Machine]) -> list[dict[str, Any]]:
    return [_plain(_machine(each)) for each in machines]


def dump_machine_keys(config: Config) -> dict[str, Any]:
    """Laid over `dump_config`, it tells the top-level defaults from each machine's own keys."""
    return {**config.machine_defaults, "machines": dump_machines(config.listed_machines)}


def _plain(value: Any) -> Any:
    if isinstance(value, Algorithm):
        options = {} if value.seed is None else {"seed": value.seed}
        options |= _plain(value.options)
        return {"name": value.name, **options} if options else value.name
    if isinstance(value, Slurm):
        return _plain(attrs.asdict(value, filter=lambda field, item: item != field.default))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _machine(machine: Machine) -> dict[str, Any]:
    keys = {"host": machine.host} | attrs.asdict(
        machine, recurse=False, filter=lambda field, value: value != field.default
    )
    if not machine.env:
        del keys["env"]
    for name in ("password", "passphrase"):
        if name in keys and not variable_in(keys[name]):
            variable = re.sub(r"[^A-Z0-9]+", "_", f"remotetrial {name} {machine.name}".upper())
            keys[name] = f"${{{variable}}}"
    return keys


def _space(space: spaces.Space) -> Any:
    return space.points if isinstance(space, spaces.Points) else _dimensions(space.dimensions)


def _dimensions(dimensions: Mapping[str, spaces.Dimension]) -> dict[str, Any]:
    return {name: _dimension(dimension) for name, dimension in dimensions.items()}


def _dimension(dimension: spaces.Dimension) -> Any:
    match dimension:
        case spaces.Constant(value):
            return value
        case spaces.Choice(options):
            return options
        case spaces.Nested(branches):
            return [{"_name": each.name, **_dimensions(each.dimensions)} for each in branches]
        case spaces.IntRange(low, high, step):
            return {"int": [low, high]} | ({"step": step} if step != 1 else {})
        case spaces.FloatRange(start, end, log, width):
            form = "loguniform" if log else "uniform"
            return {form: [start, end]} | ({"step": width} if width else {})
        case spaces.RoundedRange(start, end, q, log):
            return {"_type": "qloguniform" if log else "quniform", "_value": [start, end, q]}
        case spaces.Normal(mu, sigma, log, rounding):
            form = ("q" if rounding else "") + ("lognormal" if log else "normal")
            return {"_type": form, "_value": [mu, sigma, *([rounding] if rounding else [])]}
