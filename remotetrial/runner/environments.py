"""The pool of environments, and the plans by which keepers run each job's trials in them.

An environment is a folder, the variables that `setup` exported and, with `preload`, a warm
interpreter. It is made once, and any number of trials use it at the same time.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from . import children, files, shell, store, variables
from .children import Failure
from .keepers import Handle, Keepers
from .layout import Layout, on_machine
from .loop import Loop
from .redaction import Redactor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

    from .preload import Warm
    from .wire import Message

    Done: TypeAlias = Callable[[Any, str | None], None]  # a value, or an error's text

_VERSION = "import sys;print('%s %d.%d' % (sys.implementation.name, *sys.version_info[:2]))"


class Environment:
    def __init__(self, spec: Message, cwd: str) -> None:
        self.spec = spec
        self.cwd = cwd
        self.setup: str | None = None  # what each trial still has to run
        self.inherited: Message = {  # by trials, as `Setup.result` gives it
            "variables": {**os.environ, **spec["env"]},
            "extended": {},
            "limits": {},
            "warnings": [],
        }
        self.ready_ns: int | None = None  # a later change in the copy is a trial's
        self.keeper: Handle | None = None  # of what its `setup` left running
        self.trials = 0
        self.warm: dict[str, Warm] = {}
        self.waiting: list[Callable[[str | None], None]] | None = []


class Environments:
    def __init__(
        self, loop: Loop, layout: Layout, keepers: Keepers, home: str, in_slurm_job: bool
    ) -> None:
        self._loop = loop
        self._layout = layout
        self._keepers = keepers
        self._home = home
        self._in_slurm_job = in_slurm_job
        self._shell = shell.find_shell()
        self._pool: dict[str, Environment] = {}
        self._jobs: dict[int, tuple[Environment, Warm | None]] = {}
        self.setups: set[Handle] = set()  # keepers of a `setup`, or of what it left running
        self.plans: dict[int, Message] = {}

    def define(self, job: Message, done: Done) -> None:
        """Gets ready for a job's trials. The value says what was found out about their Python."""
        spec = job["environment"]
        environment = self._pool.get(spec["id"])
        if environment is None:
            environment = self._pool[spec["id"]] = Environment(spec, self._cwd(spec))
            self._copy(environment)

        def ready(error: str | None) -> None:
            if error:
                done(None, error)
                return
            try:
                self._plan(job, environment, done)
            except Exception as fault:
                done(None, children.describe(fault))

        if environment.waiting is None:
            ready(None)
        else:
            environment.waiting.append(ready)

    def undefine(self, job: int) -> None:
        """Ends the processes of environments that no job uses, except for the latest of them."""
        self.plans.pop(job, None)
        environment, _ = self._jobs.pop(job, (None, None))
        used = {each for each, _ in self._jobs.values()}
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

    def _cwd(self, spec: Message) -> str:
        if spec["cwd"] is None:
            return self._layout.code(spec["id"])
        cwd = on_machine(spec["cwd"], self._home)
        if not os.path.isdir(cwd):
            raise Failure(f"`cwd` {cwd} is not a folder there. Make it, or copy one with `code`")
        return cwd

    def _library(self, spec: Message) -> str:
        return f"{self._layout.libraries}/{spec['library'][:16]}"

    def _copy(self, environment: Environment) -> None:
        spec, layout = environment.spec, self._layout

        def build() -> None:
            store.build(layout.objects, spec["library"], self._library(spec))
            if spec["code"]:
                store.build(layout.objects, spec["code"], environment.cwd, spec["origin"])
            os.makedirs(environment.cwd, exist_ok=True)
            os.makedirs(layout.attempts, exist_ok=True)

        def built(_: None, error: str | None) -> None:
            if error:
                self._settle(environment, f"cannot copy the code: {error}")
            else:
                self._set_up(environment)

        children.offload(self._loop, build, built)

    def _set_up(self, environment: Environment) -> None:
        spec = environment.spec
        environment.setup = spec["setup"]
        if not (spec["setup"] and spec["reuse"]):
            self._settle(environment, None)
            return
        log = self._layout.attempt(f"setup-{spec['id']}")
        keeper = environment.keeper = self._keepers.take()

        def heard(message: Message) -> None:
            if message["op"] == "exported":
                environment.inherited, environment.setup = message["result"], None
                self._settle(environment, None)
            elif message["op"] != "grew":
                self.setups.discard(keeper)
                environment.keeper = None
                if environment.waiting is not None:
                    self._settle(environment, _setup_failure(log, message.get("outcome", {})))

        keeper.listener = heard
        self.setups.add(keeper)
        order = {"files": log, "signal": os.urandom(8).hex()}
        keeper.run(
            self._base_plan(environment, {"secrets": spec["secrets"], "env": spec["env"]}), order
        )

    def _settle(self, environment: Environment, error: str | None) -> None:
        if error:
            del self._pool[environment.spec["id"]]  # a later job may try again
        elif environment.spec["cwd"] is None:
            marker = environment.cwd + ".ready"
            with contextlib.suppress(OSError):
                os.close(os.open(marker, os.O_WRONLY | os.O_CREAT, 0o600))
                environment.ready_ns = os.stat(marker).st_mtime_ns
        waiting, environment.waiting = environment.waiting, None
        for callback in waiting or ():
            callback(error)

    def _base_plan(self, environment: Environment, settings: Message) -> Message:
        spec = environment.spec
        folders = spec["path"].split(":") if spec["path"] else []
        return {
            "ranks": 1,
            "function": False,
            "metric": None,
            "needs_value": False,
            "unread": [],
            **settings,
            **environment.inherited,
            "code": spec["code"],
            "cwd": environment.cwd,
            "fresh_copy": not spec["reuse"] and spec["cwd"] is None,
            "setup": environment.setup,
            "path": ":".join(on_machine(folder, self._home) for folder in folders),
            "library": self._library(spec),
            "objects": self._layout.objects,
            "local": spec["local"],
            "shell": self._shell,
            "in_slurm_job": self._in_slurm_job,
        }

    def _plan(self, job: Message, environment: Environment, done: Done) -> None:
        plan = self.plans[job["job"]] = self._base_plan(environment, job["settings"])
        self._jobs[job["job"]] = environment, None
        if environment.setup:  # each trial has a `setup` of its own, so nothing is known yet
            plan["variables"] = {**plan["variables"], **plan["env"]}
            done({}, None)
            return
        found = plan["variables"] = variables.shared(plan["variables"], plan)
        program = shell.which(job["program"], found, plan["cwd"]) if job["program"] else None
        if plan["function"]:
            program = plan["python"] = plan["python"] or shell.default_python(found, plan["cwd"])
            if program is None:
                raise Failure("no python3 is on the trials' PATH. Activate one in `setup`")
        facts: Message = {"program": program}

        def warmed(cold: str | None, error: str | None) -> None:
            if program and not (cold or error):
                self._jobs[job["job"]] = environment, environment.warm[program]
            done({**facts, "cold": cold}, error)

        def examined(answer: Message, error: str | None) -> None:
            if not error:
                plan.update(unread=answer["unread"], warnings=plan["warnings"] + answer["warnings"])
                hide = Redactor(plan["secrets"]).excerpt
                facts.update(version=answer["version"], warnings=list(map(hide, plan["warnings"])))
            if error or not (program and job["fork"]):
                done(facts, error)
                return
            from .preload import Warm

            if program not in environment.warm or environment.warm[program].error:
                modules = environment.spec["preload"]
                environment.warm[program] = Warm(self._loop, self._keepers, program, modules, plan)
            environment.warm[program].when_ready(warmed)

        def examine() -> Message:
            from . import project

            version = _version(program, found) if program and plan["function"] else None
            return {**project.check(plan, found, plan["cwd"]), "version": version}

        children.offload(self._loop, examine, examined)
        _load_readers(plan)

    def keeper_for(self, job: int) -> Handle:
        warm = self._jobs[job][1]
        if warm is not None and warm.alive:
            with contextlib.suppress(OSError):  # it was killed: a cold start still works
                return self._keepers.take(warm.fork_keeper)
        return self._keepers.take()

    def watch(self, job: int) -> int | None:
        """Whether to look for writes into the shared copy: after trials 1, 2, 4, 8 and so on."""
        environment = self._jobs[job][0]
        environment.trials += 1
        return None if environment.trials & (environment.trials - 1) else environment.ready_ns

    def close(self) -> None:
        self._keepers.close()
        for environment in self._pool.values():
            self._end(environment)


def _load_readers(plan: Message) -> None:
    """Keepers are forks of the runner, so they need not each compile these."""
    if plan["metric_pattern"]:
        from .metrics import printed  # noqa: F401
    if plan["metric_file"]:
        from .metrics import following  # noqa: F401


def _version(python: str, env: dict[str, str]) -> str:
    import subprocess

    ran = subprocess.run([python, "-Sc", _VERSION], env=env, capture_output=True, timeout=60)
    if ran.returncode:
        raise Failure(f"{python} does not run as Python 3: {ran.stderr.decode(errors='replace')}")
    return ran.stdout.decode().strip()


def _setup_failure(log: str, outcome: Message) -> str:
    said = b"".join(
        files.read(f"{log}.{stream}", max(0, outcome["sizes"][stream] - 4096))
        for stream in ("stdout", "stderr")
        if stream in outcome.get("sizes", ())
    )
    lines = said.decode(errors="replace").strip().splitlines()[-15:]
    status = f" (exit status {outcome['code']})" if outcome.get("code") else ""
    cause = f": {outcome['error']}" if outcome.get("error") else ":" * bool(lines)
    return "\n  ".join([f"`setup` failed{status}{cause}", *lines])
