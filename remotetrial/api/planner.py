"""Turns the arguments of `submit` and `search` into work for the engine."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from ..code.objects import Objects
from ..code.snapshot import Scanner, Snapshot
from ..config import idle_settings, read_search, read_trial, space_warnings
from ..config.settings import EnvironmentSettings, TrialSettings
from ..engine import Call, GroupSpec, template
from ..errors import ConfigError
from ..inside.call import PYTHON
from ..model.machine import Machine
from ..model.ranking import Goal
from ..model.secrets import variable_in
from .keywords import Space, Target
from .parameters import checked, for_command, for_record, is_plain
from .pickling import Invocation, pack

_NAMED_FUNCTION = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


@attrs.frozen
class Task:
    """One trial, ready for the engine."""

    spec: GroupSpec
    call: Call
    parameters: Mapping[str, Any]


class Planner:
    """Checks and packs the work that is given to one pool. Any thread may use it."""

    def __init__(
        self,
        environment: EnvironmentSettings,
        machines: Sequence[Machine],
        objects: Objects,
        notify: Callable[[str], None],
    ) -> None:
        self._environment = environment
        self._objects = objects
        self._notify = notify
        self._machines = machines
        # These take part in getting a machine ready, or a machine's own value wins.
        self._shared_names = {"PATH", "PYTHONPATH"}.union(*(each.env for each in machines))
        self._advised: TrialSettings | None = None
        code = None if all(machine.cwd for machine in machines) else environment.code
        self._scanner = (
            Scanner(
                code,
                environment.ignore_files,
                objects,
                notify,
                data=environment.not_copied,
                setup=environment.setup,
            )
            if code
            else None
        )

    def snapshot(self) -> Snapshot | None:
        """`code` as it is now. Task of many trials, such as a search, takes one for them all."""
        return self._scanner.scan() if self._scanner else None

    def trial(self, target: Target, parameters: object, keys: Mapping[str, Any]) -> Task:
        settings, given = read_trial(keys, self._notify), checked(parameters)
        _check(target, given)
        if command := _command(target):
            given = for_command(given)
            template(command, False).render(given)
            settings, own = self._split(settings)
            spec = self._command_spec(command, settings, self.snapshot())
            return Task(spec, {"command": command, **own}, given)
        # Trials that differ only in plain parameters share one stored call.
        invocation = Invocation(target, kwargs=None if is_plain(given) else given)
        settings, own = self._split(settings)
        task = self.function(invocation, for_record(given), settings)
        return attrs.evolve(task, call={**task.call, **own}) if own else task

    def _split(self, settings: TrialSettings) -> tuple[TrialSettings, dict[str, Any]]:
        """Takes out what can travel with one trial, since each group costs every machine a step."""
        if not (settings.env or settings.timeout):
            return settings, {}
        self._advise(settings)
        around, env = self._environment, settings.env
        is_simple = around.reuse and not around.preload and around.requirements is None
        own_env = {n: v for n, v in env.items() if is_simple and n not in self._shared_names}
        own_env = {name: value for name, value in own_env.items() if not variable_in(value)}
        own = {"env": own_env, "timeout": settings.timeout}
        rest = {name: value for name, value in env.items() if name not in own_env}
        return attrs.evolve(settings, env=rest, timeout=None), {k: v for k, v in own.items() if v}

    def function(
        self,
        invocation: Invocation,
        parameters: Mapping[str, Any],
        settings: TrialSettings,
        snapshot: Snapshot | None = None,
        study: tuple[str, Goal] | None = None,
    ) -> Task:
        self._advise(settings)
        packed = pack(invocation, self._objects, self._environment)
        spec = GroupSpec(
            trial=settings,
            environment=self._environment,
            snapshot=snapshot or self.snapshot(),
            function=True,
            python=PYTHON if packed.needs_our_python else None,
            transient=invocation.wants_error,
            study=study,
        )
        return Task(spec, packed.call, parameters)

    def search(self, first: Target | None, space: Space, keys: Mapping[str, Any]) -> GroupSpec:
        """With no `first` argument, `target=` is what trials run, and not the config's key."""
        keys = dict(keys)
        target = keys.pop("target", None) if first is None else first
        settings, search = read_search(space, keys, self._notify)
        for names in search.parameter_names():
            _check(target, names)
        for warning in space_warnings(search, _command(target)):
            self._notify(warning)
        if command := _command(target):
            spec = self._command_spec(command, settings, self.snapshot())
            return attrs.evolve(spec, search=search, call={"command": command})
        work = self.function(Invocation(target), {}, settings, self.snapshot())
        return attrs.evolve(work.spec, search=search, call=work.call)

    def _advise(self, settings: TrialSettings) -> None:
        if settings != self._advised:
            self._advised = settings
            for warning in idle_settings(settings, self._machines):
                self._notify(warning)

    def _command_spec(
        self, command: str, settings: TrialSettings, snapshot: Snapshot | None
    ) -> GroupSpec:
        self._advise(settings)
        return GroupSpec(
            trial=settings,
            environment=self._environment,
            snapshot=snapshot,
            program=template(command, False).program,
        )


def _command(target: Target) -> str | None:
    return target if isinstance(target, str) and not _NAMED_FUNCTION.fullmatch(target) else None


def _check(target: Any, names: Iterable[str]) -> None:
    """Raises unless the target can be run with parameters of these names."""
    if callable(target):
        _check_signature(target, names)
    elif not (isinstance(target, str) and target.strip()):
        raise ConfigError(
            f'A trial is a command, a function or "module:function", not {reprlib.repr(target)}.'
        )
    elif _command(target):
        template(target, False).check(names)


def _check_signature(function: Callable[..., Any], names: Iterable[str]) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # many built-in functions have none
        return
    keywords = dict.fromkeys(names)
    try:
        signature.bind(**keywords)
    except TypeError as error:
        name = getattr(function, "__name__", "function")
        call = ", ".join(f"{each}=..." for each in keywords)
        raise ConfigError(
            f"A trial would call {name}({call}), which cannot work: {error}. "
            "Each parameter is passed by keyword."
        ) from None
