"""Gets a machine ready for a group's trials: sends it their files, variables and settings."""

from __future__ import annotations

import asyncio
import hashlib
import json
import re
import sys
import time
from collections.abc import Callable, Mapping

from ..code.objects import Objects, library_manifest
from ..config.warnings import unpassed
from ..errors import MachineError
from ..model.machine import LOCAL, Machine
from ..remote.link import Link
from ..remote.upload import Uploader
from ..runner.protocol import Define, Defined, EnvironmentSpec, ReadSetup, Settings, SetupLog
from .groups import Group, template
from .secrets import Secrets

SLOW_SETUP = 5.0  # its output is shown after this long, and then less and less often
_LONGEST_PAUSE = 120.0
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Provisioner:
    """Defines groups on machines. `doctor` uses it too, and so checks what a run would do."""

    def __init__(
        self, run: str, objects: Objects, secrets: Secrets, *, is_for_shell: bool = False
    ) -> None:
        self.objects = objects
        self.secrets = secrets
        self._run = run
        self._is_for_shell = is_for_shell  # what is edited there must reach no trial

    async def define(
        self,
        group: Group,
        machine: Machine,
        link: Link,
        uploader: Uploader,
        on_slow: Callable[[str], None],
    ) -> Defined:
        """It takes as long as `setup` does. Raises if the group's trials cannot run there.

        `on_slow` is told what a long `setup` has printed.
        """
        request, ours = self._request(group, machine), group.spec.python
        manifests = filter(None, [library_manifest(), group.code_on(machine)])
        await uploader.ensure(one for each in manifests for one in self.objects.members(each))
        found = await _follow_setup(link, request, on_slow)
        if ours and (theirs := found.get("version")) and ours != theirs:
            raise MachineError(
                f"its trials run {theirs} ({found['program']}), and a function pickled by {ours} "
                "cannot be loaded there. Activate the same version in `setup`, or put the "
                'function in a module under `code` and pass it as "module:function".'
            )
        environment = request["environment"]
        if environment["preload"] and environment["setup"] and not environment["reuse"]:
            found["cold"] = "with `reuse: false` each trial has its own `setup`"
        return found

    def _request(self, group: Group, machine: Machine) -> Define:
        spec, trial = group.spec, group.spec.trial
        threads = str(max(1, (trial.cpus or 1) // trial.ranks))
        limits = dict.fromkeys(_THREAD_LIMITS, threads) if trial.cpus else {}
        written = {**limits, **trial.env, **machine.env}
        env, hidden = self.secrets.resolve(written)
        environment = self._environment(group, machine, written if spec.search else machine.env)
        own_python = environment["local"] and not (environment["setup"] or machine.path)
        command = (spec.call or {}).get("command")
        is_python = spec.function or re.search(r"(^|/)python[0-9.]*$", spec.program or "")
        settings: Settings = {
            "run": spec.job or self._run,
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
            "unpassed": unpassed(spec.search, template(command, spec.compat))
            if spec.search and command
            else [],
            "function": spec.function,
            "python": sys.executable if own_python else None,
            "compat": spec.compat,
            "resumable": trial.can_resume,
            "grace": trial.grace,
            "is_job": bool(spec.job),
            "start_from": spec.start_from,
        }
        return {
            "op": "define",
            "group": group.number,
            "environment": environment,
            "settings": settings,
            "program": spec.program,
            "fork": bool(spec.environment.preload and is_python),
        }

    def _environment(
        self, group: Group, machine: Machine, env: Mapping[str, str]
    ) -> EnvironmentSpec:
        settings, is_local = group.spec.environment, machine.host == LOCAL and not machine.slurm
        spec: EnvironmentSpec = {
            "id": "",
            "code": group.code_on(machine),
            "library": library_manifest(),
            "origin": str(settings.code) if is_local else None,
            "cwd": machine.cwd or settings.cwd,
            "setup": "\n".join(filter(None, [machine.setup, settings.setup])) or None,
            "path": machine.path,
            "env": dict(env),
            "secrets": [],
            "reuse": settings.reuse,
            "preload": settings.preload,
            "local": is_local,
        }
        if group.spec.job or self._is_for_shell:
            spec.update({"reuse": False, "own_copy": bool(spec["code"])})
        # The id names a folder, so it is made before the secrets are filled in.
        spec["id"] = hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:12]
        spec["env"], spec["secrets"] = self.secrets.resolve(env)
        return spec


async def _follow_setup(link: Link, request: Define, on_slow: Callable[[str], None]) -> Defined:
    answer, began, due = link.call(request, Defined), time.monotonic(), SLOW_SETUP
    ask: ReadSetup = {"op": "setup_log", "environment": request["environment"]["id"]}
    try:
        while not (await asyncio.wait([answer], timeout=began + due - time.monotonic()))[0]:
            if (log := await link.call(ask, SetupLog))["is_running"]:
                said = "".join(f"\n  {line}" for line in log["lines"])
                rest = f" Its output ends:{said}" if said else " It has printed nothing."
                on_slow(f"`setup` is still running after {due:.0f} s.{rest}")
            due += min(2 * due, _LONGEST_PAUSE)
        return answer.result()
    finally:
        answer.cancel()
