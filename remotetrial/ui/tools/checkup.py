"""`doctor`'s checks of one machine. Each takes a step that a run takes, in the same way."""

from __future__ import annotations

import asyncio
import functools
import os
import posixpath
import re
from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

import attrs

from ...code.line_endings import crlf_advice, crlf_complaint
from ...code.objects import Objects
from ...config.settings import EnvironmentSettings
from ...engine import Group, Provisioner, Secrets, try_sbatch
from ...errors import ConfigError, MachineError, RemoteError
from ...model.machine import LOCAL, Machine
from ...model.wording import count_text, size_text
from ...record import Meta
from ...remote.upload import Uploader
from ...remote.visit import Visit, visit
from ...runner.protocol import Defined
from ...runner.wire import LEAST_FREE, UNKNOWN_ROOM
from ...scheduler import Request
from ...supplies.errand import Errand
from .gpu_check import GpuCheck
from .visiting import Visits

Grade: TypeAlias = Literal["ok", "note", "warn", "FAIL"]

_LITTLE_ROOM = 1 << 30
_LOGOUT = 1.5  # for a machine that ends a session's processes at once, without systemd
_SCRIPT = re.compile(r"\s*(?:python[\d.]*|bash|sh) +(?:-u +)?((?:\./)?\w[\w./-]*\.(?:py|sh))(?!\S)")
_SMALLER = "Change what trials ask for, or take this machine off the list"
_LINGER = (
    "the machine ends your programs when you log out, so a dropped link would lose its trials. "
    "Run `loginctl enable-linger` there, or ask its owner to set KillUserProcesses=no."
)


@attrs.frozen
class Finding:
    check: str
    verdict: Grade
    text: str


class Checkup:
    """Runs `doctor`'s checks on one machine, and gathers the findings."""

    def __init__(
        self, visits: Visits, machine: Machine, group: Group, objects: Objects, secrets: Secrets
    ) -> None:
        self._visits = visits
        self._machine = machine
        self._group = group
        self._objects = objects
        self._secrets = secrets
        self._findings: list[Finding] = []
        self._check = "login"

    async def run(self) -> list[Finding]:
        machine = self._machine
        self._begin("login")
        try:
            async with visit(self._visits.transport(machine), machine, scratch=True) as stay:
                await self._examine(stay)
        except (MachineError, ConfigError) as error:
            # One step logs in and starts the runner, so only the error tells which part failed.
            if isinstance(error, RemoteError) and error.code in ("folder", "python"):
                self._begin(error.code)
            self._tell("FAIL", str(error))
        return self._findings

    async def _examine(self, stay: Visit) -> None:
        machine, hello = self._machine, stay.link.hello
        self._tell("ok", "this computer" if machine.host == LOCAL else "logged in")
        self._begin("python")
        self._tell("ok", f"{hello['python_version']} at {hello['python']}")
        self._begin("folder")
        self._tell("ok", f"{os.path.dirname(hello['sockets'])} is private")
        can_write = await self._try(stay, "work_dir", self._work_dir)
        if machine.slurm:
            await self._try(stay, "slurm", self._slurm)
        else:
            await self._try(stay, "gpus", self._gpus)
            await self._try(stay, "cpus", self._cpus)
        if can_write and await self._supplies(stay):
            await self._try(stay, "setup", self._environment)
        if not machine.slurm:  # its trials belong to a group, not to a login
            await self._try(stay, "disconnect", self._disconnect)

    def _begin(self, check: str) -> None:
        self._check = self._visits.doing[self._machine.name] = check

    def _tell(self, verdict: Grade, text: str) -> None:
        self._findings.append(Finding(self._check, verdict, text))

    async def _try(self, stay: Visit, check: str, test: Callable[[Visit], Awaitable[None]]) -> bool:
        if stay.link.broken and any(each.verdict == "FAIL" for each in self._findings):
            return False
        self._begin(check)
        try:
            await test(stay)
        except (MachineError, ConfigError) as error:
            self._tell("FAIL", stay.public(str(error)))
            return False
        return True

    async def _work_dir(self, stay: Visit) -> None:
        free = await stay.call({"op": "room"}, int)
        text = stay.public(stay.link.hello["work_dir"])
        if free < UNKNOWN_ROOM:
            text += f", {size_text(free)} free"
        fix = "Make room (`remotetrial gc` may help), or set `work_dir`."
        if free < LEAST_FREE:
            raise MachineError(f"{text}: no trial would start. {fix}")
        self._tell(*(("note", f"{text}. {fix}") if free < _LITTLE_ROOM else ("ok", text)))

    async def _gpus(self, stay: Visit) -> None:
        request = attrs.evolve(self._group.request, environment="", cpus=None)
        if request.gpus == 0:
            self._tell("ok", "trials need none")
            return
        reading = await stay.read_gpus()
        gpu_check = GpuCheck(self._machine, stay.link.hello["cores"], reading)
        if misfit := gpu_check.misfit(request):
            fix = "Mend the driver, or set `gpus: 0`" if reading["error"] else _SMALLER
            raise MachineError(f"{misfit.rstrip('.')}. {fix}.")
        if not gpu_check.gpus:
            self._tell("note", "none found, so trials run without one. `gpus: 0` says so.")
            return
        taken = [
            f"GPU {gpu.index}: {why}"
            for gpu in gpu_check.gpus
            if (why := gpu_check.obstacle(gpu, request.gpu_memory))
        ]
        free = len(gpu_check.gpus) - len(taken)
        models = ", ".join(dict.fromkeys(gpu.name for gpu in gpu_check.gpus))
        text = f"{free} of {count_text(len(gpu_check.gpus), 'GPU')} usable now ({models})"
        if taken and free < (request.gpus or 1):
            text += f", so trials would wait. {taken[0].rstrip('.')}."
            self._tell("note", f"{text} `remotetrial gpus` shows them all.")
        else:
            self._tell("ok", text)

    async def _cpus(self, stay: Visit) -> None:
        if cpus := self._group.request.cpus:
            cores = stay.link.hello["cores"]
            if misfit := GpuCheck(self._machine, cores, None).misfit(Request(gpus=0, cpus=cpus)):
                raise MachineError(f"{misfit}. Lower `cpus`.")
            self._tell("ok", count_text(cores, "core"))

    async def _slurm(self, stay: Visit) -> None:
        await try_sbatch(stay, self._machine, self._group.request)
        self._tell("ok", "`sbatch --test-only` accepts the job")

    def _provisioner(self, stay: Visit) -> Provisioner:
        return Provisioner(stay.id, self._objects, self._secrets, Meta(), self._remark)

    async def _supplies(self, stay: Visit) -> bool:
        """What they put on the machine stays there, for the run."""
        spec, is_sound = self._group.spec, True
        whole, errand = spec.environment, Errand(self._machine, stay.link, self._remark)

        async def check(part: EnvironmentSettings, _: Visit) -> None:
            group = Group(1, attrs.evolve(spec, environment=part))
            found = await self._provisioner(stay).supply(group, errand)
            if found.venv:
                self._tell("ok", f"installed in {found.venv}")
            elif found.image:
                image = found.image
                self._tell("ok", f"{image['engine']} runs {image['digest'] or image['id']}")
            else:
                self._tell(
                    "ok", f"it has {', '.join(found.data)}" if found.data else "it has a `cwd`"
                )

        parts = {
            "image": attrs.evolve(whole, requirements=None, data=()),
            "requirements": attrs.evolve(whole, data=()),
            "data": attrs.evolve(whole, requirements=None, image=None),
        }
        for name, part in parts.items():
            if getattr(whole, name) is not None and (name != "data" or whole.data):
                is_sound &= await self._try(stay, name, functools.partial(check, part))
        return is_sound

    async def _environment(self, stay: Visit) -> None:
        group, machine = self._group, self._machine
        provisioner = self._provisioner(stay)
        uploader = Uploader(stay.link, self._objects)
        texts = machine.setup, group.spec.environment.setup, (group.spec.call or {}).get("command")
        code, lines = group.code_on(machine), "\n".join(filter(None, texts))
        if code and (complaint := crlf_complaint(self._objects, code, lines)):
            self._tell("warn", crlf_advice(complaint))
        try:
            found = await provisioner.define(group, machine, stay.link, uploader, self._remark)
        except RemoteError as error:
            if error.code != "setup":
                raise
            fix = "Make its lines work there in `bash -l`. A machine may have a `setup` of its own."
            raise MachineError(f"{error}\n{fix}") from None
        has_setup = machine.setup or group.spec.environment.setup
        self._tell("ok", "it ran to its end" if has_setup else "there is none")
        for text in found.get("warnings", ()):
            self._tell("warn", stay.public(text))
        if found.get("cold"):
            self._tell("note", f"`preload` has no effect, and trials start cold: {found['cold']}.")
        self._begin("command")
        if group.code_on(machine) and not has_setup:  # which may make files, or `cd`
            self._script()
        self._program(stay, found)

    def _remark(self, text: str) -> None:
        self._visits.console.complain(f"{self._machine.name}: {text}")

    def _script(self) -> None:
        spec = self._group.spec
        call = _SCRIPT.match((spec.call or {}).get("command", ""))
        if not (call and spec.snapshot and spec.environment.code):
            return
        path = posixpath.normpath(call[1])
        for ignored, ignore_file in spec.snapshot.kept_back.items():
            if f"{path}/".startswith(f"{ignored}/"):
                raise MachineError(f"{path} is not copied, because {ignore_file} names it.")
        if not os.path.lexists(spec.environment.code / path):
            raise MachineError(f"{path} is not in {spec.environment.code}. Correct `command`.")

    def _program(self, stay: Visit, found: Defined) -> None:
        program = self._group.spec.program
        if program is None:
            self._tell("note", "its program cannot be told from its text. `run --try` runs it.")
        elif path := found["program"]:
            in_copy = path.startswith(stay.link.hello["work_dir"])
            self._tell("ok", f"{program} is {'in the copy of the code' if in_copy else path}")
        elif "/" in program:
            raise MachineError(
                f"{program} is missing there, or not executable. Check `chmod +x`, and that no "
                "ignore file names it."
            )
        else:
            rename = " Many machines have only `python3`." if program == "python" else ""
            raise MachineError(
                f"{program} is not on the trials' PATH. Activate it in `setup`, or give its "
                f"folder as the machine's `path`.{rename}"
            )

    async def _disconnect(self, stay: Visit) -> None:
        before = stay.link.hello["pid"]
        if self._machine.host != LOCAL and await stay.call({"op": "logout"}, bool):
            raise MachineError(_LINGER)
        await stay.disconnect()
        if self._machine.host != LOCAL:
            await asyncio.sleep(_LOGOUT)
        await stay.connect()
        if stay.link.hello["pid"] != before:
            raise MachineError(_LINGER)
        self._tell("ok", "the runner outlived a dropped link")
