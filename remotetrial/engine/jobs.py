"""A job is all that a group of trials has in common: one search, or one kind of submitted trial."""

from __future__ import annotations

import functools
import hashlib
import json
import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import attrs

from ..command import Template
from ..config import dump_config, restore_config
from ..config.slips import unpassed
from ..errors import ConfigError
from ..hosts.link import Message
from ..hosts.objects import library_manifest
from ..hosts.snapshot import Snapshot
from ..model.machine import LOCAL, Machine
from ..model.settings import Config, EnvironmentSettings, SearchSettings, TrialSettings
from ..scheduler import Request
from .secrets import Secrets

Call: TypeAlias = Mapping[str, Any]
"""What a trial runs: `{"command": text}`, or `{"function": digest, "objects": [digest, ...]}`."""

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
LARGEST_PARAMETERS = 4 << 20  # escaped and spelt three ways, they still fit in one frame
_FUNCTION = "a-function"  # stands where a config has its command


@attrs.frozen(kw_only=True)
class JobSpec:
    trial: TrialSettings
    environment: EnvironmentSettings
    snapshot: Snapshot | None = None
    program: str | None = None  # the first that the command runs
    function: bool = False
    python: str | None = None  # what a pickled function needs, such as "cpython 3.12"
    compat: bool = False
    transient: bool = False  # its trials need the program that submitted them
    search: SearchSettings | None = None
    call: Call | None = None  # of a search; a submitted trial has its own

    @classmethod
    def of(cls, config: Config) -> JobSpec:
        """A config's search, as yet without its code."""
        return cls(
            trial=config.trial,
            environment=config.environment,
            program=template(config.command, bool(config.compat)).program,
            compat=bool(config.compat),
            search=config.search,
            call={"command": config.command},
        )

    @property
    def metric(self) -> str | None:
        return self.search.metric if self.search else None

    @property
    def needs_value(self) -> bool:
        """Whether its user expects each trial to give one."""
        has_goal = self.search and self.search.goal
        return bool(has_goal or self.trial.metric_pattern or self.trial.metric_file)

    def identity(self) -> Hashable:
        """The same for submitted trials that can share a job."""
        rest = attrs.astuple(self, recurse=False, filter=lambda field, _: field.name != "trial")
        return repr(self.trial), *rest

    def lacks_code_on(self, machines: Iterable[Machine]) -> bool:
        """No copy was taken while every machine had a `cwd`, and one of these has none."""
        return bool(self.environment.code and not self.snapshot) and not all(
            machine.cwd for machine in machines
        )

    def to_config(self, machines: tuple[Machine, ...] = (Machine(),)) -> Config:
        return Config(
            command=(self.call or {}).get("command", _FUNCTION),
            trial=self.trial,
            environment=self.environment,
            search=self.search or SearchSettings(),
            machines=machines,
            compat="nni" if self.compat else None,
        )

    def to_json(self) -> dict[str, Any]:
        config = dump_config(self.to_config())
        del config["machines"]
        search = self.search
        return {
            "config": config,
            "search": search and {"goal": search.goal, "metric": search.metric},
            "snapshot": self.snapshot and attrs.asdict(self.snapshot),
            "program": self.program,
            "function": self.function,
            "python": self.python,
            "transient": self.transient,
            "call": self.call,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> JobSpec:
        config = restore_config(stored["config"])
        return cls(
            trial=config.trial,
            environment=config.environment,
            snapshot=stored["snapshot"] and Snapshot(**stored["snapshot"]),
            compat=bool(config.compat),
            search=config.search if stored["search"] else None,
            **{key: stored[key] for key in ("program", "function", "python", "transient", "call")},
        )


@functools.lru_cache(maxsize=256)
def template(command: str, literal: bool) -> Template:
    return Template(command, literal=literal)


def request_of(trial: TrialSettings, environment: str = "") -> Request:
    return Request(
        environment=environment,
        gpus=trial.gpus,
        gpu_memory=None if trial.gpus == 0 else trial.gpu_memory,  # or it would wait for a probe
        cpus=trial.cpus,
        nodes=trial.nodes,
    )


def _check_size(text: str) -> None:
    if len(text) > LARGEST_PARAMETERS:
        raise ConfigError(
            f"its parameters take over {LARGEST_PARAMETERS >> 20} MiB. Put large data in a file "
            "under `code`, or pass it to a function."
        )


class Job:
    def __init__(self, number: int, spec: JobSpec) -> None:
        self.number = number
        self.spec = spec
        self.request = request_of(spec.trial, str(number))
        self.unfinished = 0  # its trials, and its search
        self.sends_ahead = spec.trial.nodes == 1

    def manifests(self, machine: Machine) -> list[str]:
        code = self._code(machine)
        return [library_manifest(), *([code] if code else [])]

    def _code(self, machine: Machine) -> str | None:
        in_place = machine.cwd or self.spec.environment.cwd
        return self.spec.snapshot.manifest if self.spec.snapshot and not in_place else None

    def definition(self, run: str, machine: Machine, secrets: Secrets) -> Message:
        """What a runner needs to get ready for this job's trials."""
        spec, trial = self.spec, self.spec.trial
        threads = str(max(1, (trial.cpus or 1) // trial.ranks))
        limits = dict.fromkeys(_THREAD_LIMITS, threads) if trial.cpus else {}
        written = {**limits, **trial.env, **machine.env}
        env, hidden = secrets.resolve(written)
        environment = self._environment(machine, written if spec.search else machine.env, secrets)
        own_python = environment["local"] and not (environment["setup"] or machine.path)
        command = (spec.call or {}).get("command")
        is_python = spec.function or re.search(r"(^|/)python[0-9.]*$", spec.program or "")
        return {
            "job": self.number,
            "environment": environment,
            "program": spec.program,
            "fork": bool(spec.environment.preload and is_python),
            "settings": {
                "run": run,
                "env": env,
                "secrets": hidden,
                "ranks": trial.ranks,
                "nodes": trial.nodes,
                "gpu_bind": trial.gpu_bind,
                "gpu_memory": trial.gpu_memory,
                "timeout": trial.timeout,
                "metric_pattern": trial.metric_pattern,
                "metric_file": trial.metric_file,
                "metric": spec.metric,
                "summary": trial.summary,
                "needs_value": spec.needs_value,
                "command": command,
                "unpassed": unpassed(spec.search.space, template(command, spec.compat))
                if spec.search and command
                else [],
                "function": spec.function,
                "python": sys.executable if own_python else None,
                "compat": spec.compat,
            },
        }

    def _environment(self, machine: Machine, env: Mapping[str, str], secrets: Secrets) -> Message:
        settings = self.spec.environment
        environment = {
            "code": self._code(machine),
            "library": library_manifest(),
            "cwd": machine.cwd or settings.cwd,
            "setup": "\n".join(filter(None, [machine.setup, settings.setup])) or None,
            "path": machine.path,
            "env": dict(env),
            "reuse": settings.reuse,
            "preload": settings.preload,
            "local": machine.host == LOCAL and not machine.slurm,
        }
        name = hashlib.sha256(json.dumps(environment, sort_keys=True).encode()).hexdigest()[:12]
        resolved, hidden = secrets.resolve(env)
        origin = str(settings.code) if environment["local"] else None
        return {**environment, "id": name, "env": resolved, "secrets": hidden, "origin": origin}

    def order(self, call: Call, parameters: Mapping[str, Any]) -> Message:
        """What to run for one trial."""
        order: Message = {"job": self.number, "params": json.dumps(parameters)}
        _check_size(order["params"])
        if "command" in call:
            command = template(call["command"], self.spec.compat)
            rendered = command.render(parameters)
            _check_size(rendered.script)
            what = {"script": rendered.script, "argv": rendered.argv, "ending": command.ending}
            return {**order, **what}
        words = ["python3", "-m", "remotetrial.inside.call", call["function"]]
        argv = [[word] for word in words]
        return {**order, "script": " ".join(words), "argv": argv, "ending": None}
