"""The pool of environments, and the plans by which keepers run each group's trials in them.

An environment is a folder, the variables that `setup` exported and, with `preload`, a warm
interpreter. It is made once, and any number of trials use it at the same time.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Callable

from .. import children, disk, files, shell
from ..children import Failure
from ..keeper.pool import Handle, Keepers
from ..layout import Layout, make_private, on_machine, search_path
from ..loop import Loop
from ..redaction import Redactor
from . import store, variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from ..children import Done
    from ..protocol import (
        Define,
        Defined,
        EnvironmentSpec,
        FromKeeper,
        Inherited,
        Outcome,
        Plan,
        Settings,
        SetupLog,
    )
    from .preload import Warm

    _Examined = tuple[str | None, str | None, list[str], list[str]]


_VERSION = "import sys;print('%s %d.%d' % (sys.implementation.name, *sys.version_info[:2]))"


class Environment:
    """One folder with its variables, and what was started for it."""

    def __init__(self, spec: EnvironmentSpec, cwd: str, packages: str) -> None:
        self.spec = spec
        self.cwd = cwd
        self.is_copy = spec["cwd"] is None and not spec.get("own_copy")  # `cwd` is one of the code
        self.setup: str | None = None  # what each trial still has to run
        image, base = spec.get("image"), dict(os.environ)
        if image:
            # A container's own files go with it. So `pip install` in `setup` needs a place here.
            base = {"PYTHONUSERBASE": packages, **image["variables"]}
            base["PATH"] = f"{base['PYTHONUSERBASE']}/bin:{base.get('PATH', os.defpath)}"
        self.inherited: Inherited = {
            "variables": {**base, **spec["env"]},
            "extended": {},
            "limits": {},
            "warnings": [],
        }
        self.ready_ns: int | None = None  # a later change in the copy is a trial's
        self.keeper: Handle | None = None  # of what its `setup` left running
        self.log: str | None = None  # the start of its log files' names, while `setup` runs
        self.trials = 0
        self.warm: dict[str, Warm] = {}
        self.waiting: list[Done[None]] | None = []


class Environments:
    """Makes environments, and keeps the plan of each group."""

    def __init__(
        self,
        loop: Loop,
        layout: Layout,
        keepers: Keepers,
        home: str,
        in_slurm_job: bool,
        is_idle: Callable[[], bool],
    ) -> None:
        self._loop = loop
        self._layout = layout
        self._keepers = keepers
        self._home = home
        self._in_slurm_job = in_slurm_job
        self._is_idle = is_idle  # no attempt runs, in any copy
        self._shell = shell.find_shell()
        self._pool: dict[str, Environment] = {}
        self._groups: dict[int, tuple[Environment, Warm | None]] = {}
        self.setups: set[Handle] = set()  # keepers of a `setup`, or of what it left running
        self.plans: dict[int, Plan] = {}
        self._begun: set[tuple[int, Environment | None]] = set()  # groups that ran there

    @property
    def is_preparing(self) -> bool:
        return any(each.waiting is not None for each in self._pool.values())

    def define(self, request: Define, done: Done[Defined]) -> None:
        spec = request["environment"]
        old = self._pool.get(spec["id"])
        if old and old.waiting is None and not self._is_intact(old):
            self._end(self._pool.pop(spec["id"]))
        is_new = spec["id"] not in self._pool
        packages = self._layout.packages(spec["id"])
        environment = self._pool.get(spec["id"]) or Environment(spec, self._cwd(spec), packages)

        def finish(result: Defined | Failure) -> None:
            was_removed = not os.path.exists(f"{self._layout.objects}/{spec['library']}")
            if isinstance(result, Failure) and was_removed:
                result = Failure(f"its files in {self._layout.work_dir} were removed", "missing")
            if not isinstance(result, Failure) and request["settings"].get("resumable"):
                with contextlib.suppress(OSError):  # its folders are then copied, and never deleted
                    result["disk"] = disk.identity(self._layout)
            done(result)

        def ready(failure: Failure | None) -> None:
            if failure:
                finish(failure)
            else:
                _guarded(finish, lambda: self._plan(request, environment, finish))

        if environment.waiting is None:
            ready(None)
        else:
            environment.waiting.append(ready)
        if is_new:
            self._pool[spec["id"]] = environment
            self._step(environment, lambda: self._copy(environment, request["settings"]))

    def _step(self, environment: Environment, step: Callable[[], None]) -> None:
        _guarded(lambda failure: self._settle(environment, failure), step)

    def is_intact(self, group: int) -> bool:
        """Whether its folders are still there. People and cleaners remove `work_dir`."""
        return self._is_intact(self._groups[group][0])

    def _is_intact(self, environment: Environment) -> bool:
        copy = environment.cwd + ".ready" * (environment.ready_ns is not None)
        paths = copy, self._library(environment.spec), *environment.spec.get("needs", ())
        return all(os.access(path, os.F_OK) for path in paths)

    def setup_log(self, name: str) -> SetupLog:
        log = self._pool[name].log if name in self._pool else None
        if name.startswith("image-"):  # of a pull
            log = self._layout.attempt(f"setup-{name}")
        return {"is_running": bool(log), "lines": _last_lines(log) if log else []}

    def undefine(self, group: int) -> None:
        """Ends the processes of environments that no group uses, except for the latest of them."""
        self.plans.pop(group, None)
        environment, _ = self._groups.pop(group, (None, None))
        self._begun.discard((group, environment))
        used = {each for each, _ in self._groups.values()}
        if environment is None or environment in used:
            return
        for name, other in list(self._pool.items()):
            if other is not environment and other not in used and other.waiting is None:
                del self._pool[name]
                self._end(other)

    def _end(self, environment: Environment) -> None:
        if environment.keeper:
            environment.keeper.stop("interrupted")
        while environment.warm:
            environment.warm.popitem()[1].close()

    def _cwd(self, spec: EnvironmentSpec) -> str:
        if spec.get("own_copy"):
            return self._layout.run
        if spec["cwd"] is None:
            # `setup` may work only once in a copy, and trials may still run in an earlier one.
            first, is_fresh = self._layout.code(spec["id"]), spec["setup"] and spec["reuse"]
            return f"{first}-{os.urandom(3).hex()}" if is_fresh else first
        cwd = on_machine(spec["cwd"], self._home)
        if not os.path.isdir(cwd):
            raise Failure(f"`cwd` {cwd} is not a folder there. Make it, or copy one with `code`")
        return cwd

    def _library(self, spec: EnvironmentSpec) -> str:
        return f"{self._layout.libraries}/{spec['library'][:16]}"

    def _copy(self, environment: Environment, settings: Settings) -> None:
        spec, layout, is_idle = environment.spec, self._layout, self._is_idle()

        def build() -> None:
            first, ready_ns = layout.code(spec["id"]), math.inf
            if environment.is_copy and environment.cwd != first and is_idle:
                files.remove_unused_copies(first)
            with contextlib.suppress(OSError):
                ready_ns = os.stat(environment.cwd + ".ready").st_mtime_ns
            try:
                store.build(layout.objects, spec["library"], self._library(spec))
                if spec["code"] and not spec.get("own_copy"):
                    store.build(
                        layout.objects, spec["code"], environment.cwd, spec["origin"], ready_ns
                    )
                make_private(environment.cwd)
                if environment.is_copy:
                    store.link_data(environment.cwd, spec.get("data", {}))
                make_private(layout.attempts)
            except OSError as error:
                code = "missing" if isinstance(error, FileNotFoundError) else Failure.of(error).code
                raise Failure(f"cannot copy the code: {children.describe(error)}", code) from None

        def built(failure: Failure | None) -> None:
            if failure:
                self._settle(environment, failure)
            else:
                self._step(environment, lambda: self._set_up(environment, settings))

        children.offload(self._loop, build, built)

    def _set_up(self, environment: Environment, settings: Settings) -> None:
        spec = environment.spec
        environment.setup = spec["setup"]
        if not (spec["setup"] and spec["reuse"]):
            self._settle(environment, None)
            return
        log = environment.log = self._layout.attempt(f"setup-{spec['id']}")
        for stream in ("stdout", "stderr"):  # of an earlier run of it
            with contextlib.suppress(OSError):
                os.unlink(f"{log}.{stream}")
        keeper = environment.keeper = self._keepers.take()

        def heard(message: FromKeeper | None) -> None:
            if message and message["op"] == "exported":
                environment.inherited, environment.setup = message["result"], None
                self._settle(environment, None)
            elif message is None or message["op"] == "ended":
                self.setups.discard(keeper)
                environment.keeper = None
                if environment.waiting is not None:
                    self._settle(
                        environment, _setup_failure(log, message["outcome"] if message else None)
                    )

        keeper.listener = heard
        self.setups.add(keeper)
        plan = self._base_plan(environment, settings)
        plan.update({"env": spec["env"], "secrets": spec["secrets"], "timeout": None})
        keeper.run(plan, {"op": "set_up", "files": log, "signal": os.urandom(8).hex()})

    def _settle(self, environment: Environment, failure: Failure | None) -> None:
        environment.log = None
        if failure:
            del self._pool[environment.spec["id"]]  # a later group may try again
        elif environment.is_copy:
            marker = environment.cwd + ".ready"
            with contextlib.suppress(OSError):
                os.close(os.open(marker, os.O_WRONLY | os.O_CREAT, 0o600))
                environment.ready_ns = os.stat(marker).st_mtime_ns
        waiting, environment.waiting = environment.waiting, None
        for callback in waiting or ():
            callback(failure)

    def _base_plan(self, environment: Environment, settings: Settings) -> Plan:
        spec = environment.spec
        image = spec.get("image")
        return {
            "op": "plan",
            "unread": [],
            **settings,
            **environment.inherited,
            "code": spec["code"],
            "cwd": environment.cwd,
            "fresh_copy": not spec["reuse"] and environment.is_copy,
            "own_copy": spec.get("own_copy", False),
            "origin": spec["origin"],
            "setup": environment.setup,
            "path": search_path(spec["path"], self._home),
            "library": self._library(spec),
            "objects": self._layout.objects,
            "local": spec["local"],
            "shell": image["shell"] if image else self._shell,
            "image": image,
            "data": spec.get("data", {}),
            "in_slurm_job": self._in_slurm_job,
        }

    def _plan(self, request: Define, environment: Environment, done: Done[Defined]) -> None:
        group, wanted = request["group"], request["program"]
        plan = self.plans[group] = self._base_plan(environment, request["settings"])
        self._groups[group] = environment, None
        if source := plan.get("start_from"):
            plan["start_from"] = on_machine(source, self._home)
        if environment.setup or plan["own_copy"]:  # nothing is known until a trial has its own
            plan["variables"] = {**plan["variables"], **plan["env"]}
            done({})
            _load_readers(plan)
            return
        found = plan["variables"] = variables.shared(plan)
        image = plan.get("image")
        program = shell.which(wanted, found, plan["cwd"]) if wanted and not image else None
        if plan["function"] and not image:
            program = plan["python"] = plan["python"] or shell.default_python(found, plan["cwd"])
            if program is None:
                raise Failure("no python3 is on the trials' PATH. Activate one in `setup`")
        facts: Defined = {"program": program}

        def examine() -> _Examined:
            from . import project

            path = _find_in_image(plan, wanted) if image else program
            version = _version(plan, path) if path and plan["function"] else None
            return (path, version, *project.check(plan, plan["cwd"]))

        def examined(result: _Examined | Failure) -> None:
            if isinstance(result, Failure):
                done(result)
                return
            facts["program"], facts["version"], plan["unread"], warnings = result
            plan["warnings"] = plan["warnings"] + warnings
            facts["warnings"] = list(map(Redactor(plan["secrets"]).excerpt, plan["warnings"]))
            if image and request["fork"]:
                done({**facts, "cold": "each trial of an `image` has a container of its own"})
            elif not (program and request["fork"]):
                done(facts)
            elif sys.platform == "darwin":
                done({**facts, "cold": "on macOS a fork may crash in Metal and its like"})
            else:
                _guarded(done, lambda: warm_up(program))

        def warm_up(program: str) -> None:
            from .preload import Warm

            if program not in environment.warm or environment.warm[program].error:
                modules = environment.spec["preload"]
                environment.warm[program] = Warm(self._loop, self._keepers, program, modules, plan)
            environment.warm[program].when_ready(warmed)

        def warmed(cold: str | Failure | None) -> None:
            if program and not cold:
                self._groups[group] = environment, environment.warm[program]
            done(cold if isinstance(cold, Failure) else {**facts, "cold": cold})

        children.offload(self._loop, examine, examined)
        _load_readers(plan)

    def keeper_for(self, group: int) -> Handle:
        warm = self._groups[group][1]
        if warm is not None and warm.alive:
            with contextlib.suppress(OSError):  # it was killed: a cold start still works
                return self._keepers.take(warm.fork_keeper)
        return self._keepers.take()

    def is_first(self, group: int) -> bool:
        """True only once for a group in an environment."""
        key = group, self._groups[group][0]
        is_new = key not in self._begun
        self._begun.add(key)
        return is_new

    def watch(self, group: int) -> int | None:
        """Whether to look for writes into the shared copy: after trials 1, 2, 4, 8 and so on."""
        environment = self._groups[group][0]
        environment.trials += 1
        return None if environment.trials & (environment.trials - 1) else environment.ready_ns

    def close(self) -> None:
        self._keepers.close()
        for environment in self._pool.values():
            self._end(environment)


def _guarded(fail: Callable[[Failure], None], step: Callable[[], None]) -> None:
    """For a step that a callback takes. Its error would otherwise leave the request unanswered."""
    try:
        step()
    except Exception as error:
        fail(Failure.of(error))


def _load_readers(plan: Plan) -> None:
    """Keepers are forks of the runner, so they need not each compile these."""
    if plan["own_copy"]:
        from . import job_folder, project  # noqa: F401
    if plan["metric_pattern"]:
        from ..metrics import printed  # noqa: F401
    if plan["metric_file"]:
        from ..metrics import following  # noqa: F401


def _run(plan: Plan, argv: list[str]) -> CompletedProcess[bytes]:
    """Runs a short program where the trials run."""
    import subprocess

    if image := plan.get("image"):
        from ..containers import images

        return images.run(image, argv, plan["variables"], plan["cwd"])
    return subprocess.run(argv, env=plan["variables"], capture_output=True, timeout=60)


def _find_in_image(plan: Plan, program: str | None) -> str | None:
    program = "python3" if plan["function"] else program
    ran = _run(plan, ["/bin/sh", "-c", 'command -v "$0"', program]) if program else None
    if plan["function"] and ran and ran.returncode:
        raise Failure("a function needs python3, and the `image` has none on its PATH")
    return os.fsdecode(ran.stdout).strip() or None if ran else None


def _version(plan: Plan, python: str) -> str:
    ran = _run(plan, [python, "-Sc", _VERSION])
    if ran.returncode:
        raise Failure(f"{python} does not run as Python 3: {ran.stderr.decode(errors='replace')}")
    return ran.stdout.decode().strip()


def _setup_failure(log: str, outcome: Outcome | None) -> Failure:
    if outcome is None:
        return Failure("`setup` failed: its keeper was killed", "setup")
    if outcome.get("lost"):
        return Failure(f"`setup` failed: {outcome['why']}", "full")
    lines = _last_lines(log)
    status = f" (exit status {outcome['code']})" if outcome["code"] else ""
    cause = f": {outcome['error']}" if "error" in outcome else ":" * bool(lines)
    return Failure("\n  ".join([f"`setup` failed{status}{cause}", *lines]), "setup")


def _last_lines(log: str) -> list[str]:
    said = b""
    for path in (f"{log}.stdout", f"{log}.stderr"):
        with contextlib.suppress(OSError):
            said += files.read(path, max(0, os.stat(path).st_size - 4096))
    return said.decode(errors="replace").strip().splitlines()[-15:]
