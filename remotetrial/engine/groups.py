"""Groups: the trials of one search, or submitted trials that have the same settings."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import attrs

from ..code.snapshot import Snapshot
from ..config import dump_config, restore_config
from ..config.settings import Config, EnvironmentSettings, SearchSettings, TrialSettings
from ..errors import ConfigError
from ..model.machine import Machine
from ..model.ranking import Goal
from ..record.rows import StoredGroup, TrialRow
from ..runner.protocol import Command, Start, Work
from ..scheduler import Request
from ..supplies.order import Order
from ..template import Template
from .packing import Packer

Call: TypeAlias = Mapping[str, Any]
"""What a trial runs: `{"command": text}`, or `{"function": digest, "objects": [digest, ...]}`.

A submitted trial's may also have its own `env` and `timeout`.
"""

LARGEST_PARAMETERS = 4 << 20  # escaped and spelt three ways, they still fit in one frame


@attrs.frozen(kw_only=True)
class GroupSpec:
    """All that the trials of a group have in common."""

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
    study: tuple[str, Goal] | None = None  # the name and goal of the Optuna study that submits
    job: str | None = None  # the id of the run of `exec` whose one trial it has
    objective: tuple[Goal | None, str | None] | None = None  # a queued job's goal and metric
    start_from: str | None = None  # a folder on the machine, which each output folder begins as

    @classmethod
    def of(cls, config: Config) -> GroupSpec:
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
        return self.search.counted_metric if self.search else self.objective and self.objective[1]

    @property
    def goal(self) -> Goal | None:
        return self.search.direction if self.search else self.objective and self.objective[0]

    @property
    def is_portable(self) -> bool:
        """Whether its output folders follow its trials from machine to machine."""
        return self.trial.can_resume and self.trial.nodes == 1

    @property
    def needs_value(self) -> bool:
        """Whether its user expects each trial to give one."""
        return bool(self.goal or self.trial.metric_pattern or self.trial.metric_file)

    def identity(self) -> Hashable:
        """The same for submitted trials that can share a group."""
        rest = attrs.astuple(self, recurse=False, filter=lambda field, _: field.name != "trial")
        return repr(self.trial), *rest

    def lacks_code_on(self, machines: Iterable[Machine]) -> bool:
        """No copy was taken while every machine had a `cwd`, and one of these has none."""
        return bool(self.environment.code and not self.snapshot) and not all(
            machine.cwd for machine in machines
        )

    def to_config(self, machines: tuple[Machine, ...] = (Machine(),)) -> Config:
        return Config(
            command=(self.call or {}).get("command", ""),
            trial=self.trial,
            environment=self.environment,
            search=self.search or SearchSettings(),
            machines=machines,
            compat="nni" if self.compat else None,
        )

    def to_json(self) -> StoredGroup:
        config = dump_config(self.to_config())
        del config["machines"]
        search, snapshot = self.search, self.snapshot
        return {
            "config": config,
            "search": {"goal": self.goal, "metric": self.metric} if search else None,
            "snapshot": attrs.asdict(snapshot) if snapshot else None,
            "program": self.program,
            "function": self.function,
            "python": self.python,
            "transient": self.transient,
            "call": self.call,
            "study": self.study,
            "job": self.job,
            "objective": self.objective,
            "start_from": self.start_from,
        }

    @classmethod
    def from_json(cls, stored: StoredGroup) -> GroupSpec:
        # `call` has the command. Where there is none, format 1 stored a placeholder here.
        config = restore_config({k: v for k, v in stored["config"].items() if k != "command"})
        study, objective = stored.get("study"), stored.get("objective")
        return cls(
            trial=config.trial,
            environment=config.environment,
            snapshot=Snapshot(**stored["snapshot"]) if stored["snapshot"] else None,
            program=stored["program"],
            function=stored["function"],
            python=stored["python"],
            compat=bool(config.compat),
            transient=stored["transient"],
            search=config.search if stored["search"] else None,
            call=stored["call"],
            study=study and (study[0], study[1]),
            job=stored.get("job"),
            objective=objective and (objective[0], objective[1]),
            start_from=stored.get("start_from"),
        )


@functools.lru_cache(maxsize=256)
def template(command: str, literal: bool) -> Template:
    return Template(command, literal=literal)


def request_of(trial: TrialSettings, environment: str = "") -> Request:
    return Request(
        environment=environment,
        gpus=trial.gpus,
        gpu_memory=None if trial.gpus == 0 else trial.reserved_mib,  # or it would wait for a probe
        cpus=trial.cpus,
        nodes=trial.nodes,
    )


def _check_size(text: str) -> None:
    if len(text) > LARGEST_PARAMETERS:
        raise ConfigError(
            f"its parameters take over {LARGEST_PARAMETERS >> 20} MiB. Put large data in a file "
            "under `code`, or pass it to a function."
        )


class Group:
    """A group in a live run."""

    def __init__(self, number: int, spec: GroupSpec) -> None:
        self.number = number
        self.spec = spec
        self.request = request_of(spec.trial, str(number))
        is_auto = spec.trial.gpu_memory == "auto" and spec.trial.gpus != 0
        self.packer = Packer(self.request) if is_auto else None
        self.request = self.packer.request if self.packer else self.request
        self.unfinished = 0  # its trials, and its search
        self.supplies: Order | None = None  # while it has any
        self.sends_ahead = spec.trial.nodes == 1 and not is_auto  # its slots differ in size
        self.ends_at: float | None = None  # when its search's `duration` is over

    def code_on(self, machine: Machine) -> str | None:
        """The manifest of the code to copy there, unless trials run in a `cwd`."""
        in_place = machine.cwd or self.spec.environment.cwd
        return self.spec.snapshot.manifest if self.spec.snapshot and not in_place else None

    def order(self, key: str, work: Work, row: TrialRow | None) -> Start:
        """As yet with no slot. `row` is its trial's, if that exists."""
        if row and row.parent is not None:
            work = {**work, "parent": row.parent}
        return {
            "op": "start",
            "key": key,
            "lane": f"{self.number}{'!' * bool(row and row.alone)}",
            "signal": os.urandom(12).hex(),
            "work": work,
            "slot": None,
            "retries": max(0, self.spec.trial.retries - (row.failures if row else 0)),
        }

    def work(self, call: Call, parameters: Mapping[str, Any]) -> Work:
        _check_size(params := json.dumps(parameters))
        words = ["python3", "-m", "remotetrial.inside.call", call.get("function", "")]
        command = Command(script=" ".join(words), argv=[[word] for word in words], ending=None)
        if "command" in call:
            command = self._command(call["command"], parameters)
        objects = call.get("objects", ())
        work = Work(
            group=self.number,
            params=params,
            script=command["script"],
            argv=command["argv"],
            ending=command["ending"],
            objects=objects,
        )
        if "env" in call:
            work["env"] = call["env"]
        if "timeout" in call:
            work["timeout"] = call["timeout"]
        if again := self.spec.trial.resume_command:
            work["again"] = self._command(again, parameters)
        return work

    def _command(self, text: str, parameters: Mapping[str, Any]) -> Command:
        command = template(text, self.spec.compat)
        rendered = command.render(parameters)
        _check_size(rendered.script)
        return Command(script=rendered.script, argv=rendered.argv, ending=command.ending)
