"""Gets a machine ready for a group's trials: sends it their files, variables and settings."""

from __future__ import annotations

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Callable, Mapping

from ..code.objects import Objects, library_manifest
from ..config.warnings import unpassed
from ..errors import ConfigError, MachineError
from ..model.machine import LOCAL, Machine
from ..record import Meta
from ..remote.link import Link
from ..remote.upload import Uploader
from ..runner.protocol import Define, Defined, EnvironmentSpec, Settings
from ..runner.redaction import Redactor
from ..supplies.errand import Errand
from ..supplies.order import Order, Supplied
from .groups import Group, template
from .secrets import Secrets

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
        self,
        run: str,
        objects: Objects,
        secrets: Secrets,
        meta: Meta,
        notify: Callable[[str], None],
        *,
        is_for_shell: bool = False,
    ) -> None:
        self._meta = meta
        self._notify = notify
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

        `on_slow` is told what takes long, and what a long `setup` has printed.
        """
        errand, ours = Errand(machine, link, on_slow), group.spec.python
        supplied = await self.supply(group, errand)
        request = self._request(group, machine, supplied)
        environment = request["environment"]
        manifests = filter(None, [environment["library"], environment["code"]])
        await uploader.ensure(one for each in manifests for one in self.objects.members(each))
        found = await errand.follow(link.call(request, Defined), "`setup`", environment["id"])
        found["warnings"] = found.get("warnings", []) + supplied.warnings
        if ours and (theirs := found.get("version")) and ours != theirs:
            raise MachineError(
                f"its trials run {theirs} ({found['program']}), and a function pickled by {ours} "
                "cannot be loaded there. Activate the same version in `setup`, have `requirements` "
                "bring it, or put the "
                'function in a module under `code` and pass it as "module:function".'
            )
        if environment["preload"] and environment["setup"] and not environment["reuse"]:
            found["cold"] = "with `reuse: false` each trial has its own `setup`"
        return found

    async def supply(self, group: Group, errand: Errand) -> Supplied:
        """The first step of `define`: its `image`, `requirements` and `data`."""
        spec, settings = group.spec, group.spec.environment
        if settings.requirements is None and not (settings.data or settings.image):
            return Supplied()
        if group.supplies is None:
            code = spec.snapshot.manifest if spec.snapshot else None
            notify = None if self._meta.is_queue else self._notify  # its jobs are not compared
            group.supplies = Order(settings, code, self._meta, notify)
        env, hidden = self.secrets.resolve({**spec.trial.env, **errand.machine.env})
        wants_gpus = group.request.gpus != 0 and not errand.is_login_node
        try:
            return await group.supplies.fill(
                errand, python=spec.python, wants_gpus=wants_gpus, env=env
            )
        except MachineError as error:
            error.args = (Redactor(hidden).excerpt(str(error)),)
            raise
        except OSError as error:
            raise ConfigError(f"on this computer, {error.filename}: {error.strerror}.") from None

    def _request(self, group: Group, machine: Machine, supplied: Supplied) -> Define:
        spec, trial = group.spec, group.spec.trial
        threads = str(max(1, (trial.cpus or 1) // trial.ranks))
        limits = dict.fromkeys(_THREAD_LIMITS, threads) if trial.cpus else {}
        written = {**limits, **trial.env, **machine.env}
        env, hidden = self.secrets.resolve(written)
        environment = self._environment(
            group, machine, written if spec.search else machine.env, supplied
        )
        has_other = environment["setup"] or environment["path"] or supplied.image
        own_python = environment["local"] and not has_other
        command = (spec.call or {}).get("command")
        is_python = spec.function or re.search(r"(^|/)python[0-9.]*$", spec.program or "")
        settings: Settings = {
            "run": spec.job or self._run,
            "env": env,
            "secrets": hidden,
            "ranks": trial.ranks,
            "nodes": trial.nodes,
            "gpu_bind": trial.gpu_bind,
            "gpu_memory": trial.reserved_mib,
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
        self, group: Group, machine: Machine, env: Mapping[str, str], supplied: Supplied
    ) -> EnvironmentSpec:
        settings, is_local = group.spec.environment, machine.host == LOCAL and not machine.slurm
        setup = machine.setup, _activation(supplied, machine), settings.setup
        # In a container, the machine's `path` only says where the engine is.
        path = supplied.venv and f"{supplied.venv}/bin", None if supplied.image else machine.path
        env = {**env, "VIRTUAL_ENV": supplied.venv} if supplied.venv else env
        spec: EnvironmentSpec = {
            "id": "",
            "code": group.code_on(machine),
            "library": library_manifest(for_preload=bool(settings.preload)),
            "origin": str(settings.code) if is_local else None,
            "cwd": machine.cwd or settings.cwd,
            "setup": "\n".join(filter(None, setup)) or None,
            "path": ":".join(filter(None, path)) or None,
            "env": dict(env),
            "secrets": [],
            "reuse": settings.reuse,
            "preload": settings.preload,
            "local": is_local,
        }
        if group.spec.job or self._is_for_shell:
            spec.update({"reuse": False, "own_copy": bool(spec["code"])})
        if needs := [*supplied.data.values(), *filter(None, [supplied.venv])]:
            spec.update({"data": supplied.data, "needs": needs})
        # The id names a folder, so it is made before the secrets are filled in.
        identity = {**spec, "image": supplied.image["id"]} if supplied.image else spec
        spec["id"] = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]
        if supplied.image:
            spec["image"] = supplied.image
        spec["env"], spec["secrets"] = self.secrets.resolve(env)
        return spec


def _activation(supplied: Supplied, machine: Machine) -> str:
    """What is left to do for a virtual environment that is first on the `path`."""
    steps = []
    if supplied.venv and machine.setup:  # which may have activated another
        steps += [
            f"export VIRTUAL_ENV={shlex.quote(supplied.venv)}",
            'PATH="$VIRTUAL_ENV/bin:$PATH"',
        ]
    if folders := [f'"$PWD"/{shlex.quote(each)}' for each in supplied.imports]:
        steps.append(f'export PYTHONPATH={":".join(folders)}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    return "; ".join(steps)
