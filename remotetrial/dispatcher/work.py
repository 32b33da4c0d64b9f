"""Turns the arguments of `submit` and `search` into the engine's jobs, in the caller's thread."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from ..config import read_search, read_trial
from ..engine.jobs import Call, JobSpec, template
from ..errors import ConfigError
from ..hosts.objects import Objects
from ..hosts.snapshot import Scanner, Snapshot
from ..inside.call import PYTHON
from ..model.settings import EnvironmentSettings, TrialSettings
from .keys import Space, Target
from .parameters import checked, for_command, for_record, is_plain
from .pickling import Invocation, pack

_NAMED_FUNCTION = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


@attrs.frozen
class Work:
    """One trial, ready for the engine."""

    spec: JobSpec
    call: Call
    parameters: Mapping[str, Any]


class Planner:
    """Any thread may use it. With `copies` false, every machine has a folder of its own."""

    def __init__(
        self,
        environment: EnvironmentSettings,
        objects: Objects,
        notify: Callable[[str], None],
        *,
        copies: bool,
    ) -> None:
        self._environment = environment
        self._objects = objects
        self._notify = notify
        code = environment.code if copies else None
        self._scanner = Scanner(code, environment.ignore_files, objects, notify) if code else None

    def snapshot(self) -> Snapshot | None:
        """`code` as it is now. Work of many trials, such as a search, takes one for them all."""
        return self._scanner.scan() if self._scanner else None

    def trial(self, target: Target, parameters: object, keys: Mapping[str, Any]) -> Work:
        settings, given = read_trial(keys, self._notify), checked(parameters)
        _check(target, given)
        if command := _command(target):
            given = for_command(given)
            template(command, False).render(given)
            spec = self._command_spec(command, settings, self.snapshot())
            return Work(spec, {"command": command}, given)
        # Trials that differ only in plain parameters share one stored call.
        invocation = Invocation(target, kwargs=None if is_plain(given) else given)
        return self.function(invocation, for_record(given), settings)

    def function(
        self,
        invocation: Invocation,
        parameters: Mapping[str, Any],
        settings: TrialSettings,
        snapshot: Snapshot | None = None,
    ) -> Work:
        packed = pack(invocation, self._objects, self._environment)
        spec = JobSpec(
            trial=settings,
            environment=self._environment,
            snapshot=snapshot or self.snapshot(),
            function=True,
            python=PYTHON if packed.needs_our_python else None,
            transient=invocation.wants_error,
        )
        return Work(spec, packed.call, parameters)

    def search(self, target: Target, space: Space, keys: Mapping[str, Any]) -> JobSpec:
        settings, search = read_search(space, keys, self._notify)
        for names in search.parameter_names():
            _check(target, names)
        if command := _command(target):
            spec = self._command_spec(command, settings, self.snapshot())
            return attrs.evolve(spec, search=search, call={"command": command})
        work = self.function(Invocation(target), {}, settings, self.snapshot())
        return attrs.evolve(work.spec, search=search, call=work.call)

    def _command_spec(
        self, command: str, settings: TrialSettings, snapshot: Snapshot | None
    ) -> JobSpec:
        return JobSpec(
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
