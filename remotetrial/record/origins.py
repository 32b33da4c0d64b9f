"""What ran, as `show --json` prints it: the settings, the code, and what the machines had."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from .reader import Reader


def run_origin(reader: Reader) -> dict[str, Any]:
    groups, meta = reader.groups(), reader.meta
    group = reader.main_group() or max(groups, default=None)
    snapshot = groups[group]["snapshot"] if group else None
    code = snapshot["manifest"][:12] if snapshot else None
    trials = defaultdict(list)
    for trial, version in reader.code_versions().items():
        trials[version].append(trial)
    models = defaultdict[str, set[str]](set)
    for attempt in reader.attempts():
        for place in attempt.places if attempt.started else ():
            models[place["machine"]].update(filter(None, [place["model"]]))
    return {
        **_common(reader, group, code),
        "versions": [
            {"code": each, "git": meta.git(each), "trials": trials[each]} for each in meta.versions
        ],
        "machines": [
            {
                "machine": name,
                "gpu_model": ", ".join(sorted(found)) or None,
                **_installed(reader, group, name, float("inf")),
            }
            for name, found in models.items()
        ],
    }


def trial_origin(reader: Reader, number: int) -> dict[str, Any]:
    """Its `command` and `folder` are the machine's word, which comes when the attempt ends."""
    row, attempt = reader.trial(number), reader.last_attempt(number)
    ran = attempt.places[0].get("ran") if attempt else None
    snapshot = reader.groups()[row.group]["snapshot"]
    code = ran["code"] if ran else snapshot and snapshot["manifest"][:12]
    until = (attempt and attempt.ended) or float("inf")
    origin = _common(reader, row.group, code or None)
    config, call = origin["config"], row.call or {}
    config |= {key: call[key] for key in ("command", "timeout") if key in call}
    if "env" in call:
        config["env"] = {**config.get("env", {}), **call["env"]}
    return {
        **origin,
        "trial": number,
        "state": row.state,
        "parameters": row.parameters,
        "schedule": [
            {"trial": r.number, "parameters": r.parameters} for r in reader.ancestry(number)
        ],
        "command": ran and ran["command"],
        "folder": ran and ran["folder"],
        "image": ran and ran.get("image"),
        "machine": row.machine,
        "gpus": row.gpus or [],
        "gpu_model": row.gpu_model,
        **_installed(reader, row.group, row.machine or "", until),
    }


def _common(reader: Reader, group: int | None, code: str | None) -> dict[str, Any]:
    meta = reader.meta
    config = dict(reader.groups()[group]["config"] if group else meta.config or {})
    whole = {"unattended": meta.unattended, "on_end": meta.on_end, "machines": meta.machines}
    config |= {key: value for key, value in whole.items() if value}
    return {
        "id": meta.id,
        "name": meta.name,
        "config": config,
        "code": code,
        "git": meta.git(code) if code else None,
    }


def _installed(reader: Reader, group: int | None, machine: str, at: float) -> dict[str, Any]:
    drivers = [version for since, version in reader.meta.drivers.get(machine, ()) if since <= at]
    found = [each for each in reader.meta.packages(group or 0, machine) if each["since"] <= at]
    return {
        "driver": drivers[-1] if drivers else None,
        "python": found[-1]["python"] if found else None,
        "packages": dict(sorted(found[-1]["packages"].items())) if found else None,
    }
