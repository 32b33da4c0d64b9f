"""One machine of a run: staying connected to it, and getting it ready for jobs."""

from __future__ import annotations

import asyncio
import posixpath
import random
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from ..errors import ConfigError, MachineError, UnreachableError
from ..hosts import bundle
from ..hosts.link import SILENCE, Link, Message
from ..hosts.upload import Uploader
from ..model.gpus import Gpu
from ..model.machine import Machine
from ..model.results import Event
from ..runner.wire import PROTOCOL
from ..scheduler import GpusRead, MachineDown, MachineUp, Prepared, Unprepared
from .jobs import Job
from .run import Run

_LONGEST_PAUSE = 15.0
_FIRST_TRIES = 3  # after these, a machine that never answered is not waited for
_FIRST_PATIENCE = 10.0
_STEADY = 2.0  # a link that lasted this long is tried again at once
_GOODBYE = 15.0
# A machine that has just booted may refuse logins for a while. So few tries lock no account.
_SECOND_CHANCES = (60.0, 1000.0)


class Listener(Protocol):
    def connected(self, host: Host, link: Link) -> None:
        """Must lead to `host.agreed()`, once both sides know what runs there."""

    def heard(self, host: Host, message: Message, blob: bytes) -> None: ...


class Host:
    """`state` is `connecting`, `up`, `unreachable` (we keep trying) or `failed` (we hardly do)."""

    def __init__(
        self,
        run: Run,
        name: str,
        machine: Machine,
        connect: Callable[[], Awaitable[Link]],
        listener: Listener,
        jobs: dict[int, Job],
    ) -> None:
        self.name = name
        self.machine = machine
        self.state = "connecting"
        self.reason: str | None = None
        self.hopeless = False
        self.was_up = False
        self.draining = False
        self.aside: str | None = None  # why it gets no new trials for now
        self._silence = SILENCE
        self.away = 0.0  # seconds out of reach, while other machines were not
        self.link: Link | None = None
        self.uploader: Uploader | None = None
        self.clock = 0.0  # add it to the machine's times to get ours
        self.gpus: dict[str, Gpu] = {}
        self.reading: Message | None = None
        self.ready: dict[int, bool | None] = {}  # by job; None while it is being prepared
        self._run = run
        self._connect = connect
        self._listener = listener
        self._jobs = jobs
        self._preparing: dict[int, asyncio.Task[None]] = {}  # the latest try for each job
        self._probing = False
        self._leaving = False
        self._task = run.spawn(self._stay_connected())

    @property
    def silence(self) -> float:
        return self._silence

    @silence.setter
    def silence(self, seconds: float) -> None:
        self._silence = seconds
        if self.link:
            self.link.tolerate(seconds)

    @property
    def is_outdated(self) -> bool:
        """Its runner is an earlier release's, in a Slurm job. It can only finish its trials."""
        return bool(self.link and self.link.hello.get("protocol") != PROTOCOL)

    @property
    def is_getting_ready(self) -> bool:
        awaits_reading = self._probing and self.reading is None
        return self.state == "connecting" or None in self.ready.values() or awaits_reading

    def send(self, message: Message, blob: bytes = b"") -> None:
        """With no link the message is dropped. The next `sync` makes up for it."""
        if self.link:
            self.link.send(message, blob)

    async def _stay_connected(self) -> None:
        failures, began = 0, time.monotonic()
        chances: list[float] = []
        while True:
            try:
                link = await self._connect()
            except UnreachableError as error:
                failures += 1
                tired = failures >= _FIRST_TRIES or time.monotonic() - began > _FIRST_PATIENCE
                self._down("unreachable", str(error), hopeless=tired and not self.was_up)
            except (MachineError, ConfigError) as error:
                self._down("failed", str(error), hopeless=True)
                if not chances:
                    return
                await asyncio.sleep(chances.pop(0))
            else:
                chances = list(_SECOND_CHANCES)
                since = time.monotonic()
                reason = await self._serve(link)
                if self._leaving:
                    return
                failures = 0 if time.monotonic() - since > _STEADY else failures + 1
                self._down("unreachable", reason, hopeless=False)
            if failures:
                pause = min(_LONGEST_PAUSE, 0.1 * 2 ** min(failures - 1, 10))
                await asyncio.sleep(pause * random.uniform(0.7, 1))

    async def _serve(self, link: Link) -> str:
        run = self._run
        link.may_send = run.commit
        self.link, self.uploader = link, Uploader(link, run.objects)
        self.clock = link.clock
        run.log.debug("connected", machine=self.name, runner=link.hello["pid"])
        self._notice_alias(link.hello)
        try:
            self._listener.connected(self, link)
            for job in self._jobs.values():
                self.prepare(job)
            return await link.serve(self._handle, self.silence)
        finally:
            self.link = self.uploader = None
            self.ready.clear()
            self._probing = False
            await link.aclose()

    def _notice_alias(self, hello: Message) -> None:
        mark = hello["network"], posixpath.dirname(hello["sockets"])
        if not self.machine.slurm and (
            (first := self._run.first_names.setdefault(mark, self.name)) != self.name
        ):
            self._run.notice(
                f"{first} and {self.name} are the same machine. The cap on each GPU holds across "
                "both, but `slots` and `cpus` count for each name."
            )

    def agreed(self) -> None:
        assert self.link is not None
        if self.reason:
            self._announce(f"{self.name} is {'back' if self.was_up else 'reachable now'}.")
        self.state, self.reason, self.hopeless, self.was_up, self.away = "up", None, False, True, 0
        self._run.tell(MachineUp(self.name, self.link.hello["cores"]))

    def _down(self, state: str, reason: str, *, hopeless: bool) -> None:
        self._run.log.debug("down", machine=self.name, reason=reason)
        if state != self.state:
            then = "Trying again." if state == "unreachable" else "It is left out."
            gap = "\n" if "\n" in reason else " "  # its last line may be quoted output
            self._announce(f"{self.name}: {reason}{gap}{then}")
        self.state, self.reason, self.hopeless = state, reason, hopeless
        self._run.tell(MachineDown(self.name, reason, hopeless))

    def _announce(self, text: str) -> None:
        self._run.emit(Event(kind="machine", machine=self.name, message=text))

    def _handle(self, message: Message, blob: bytes) -> None:
        match message["op"]:
            case "gpus":
                self._read_gpus(message)
            case "need_nvml":
                self.send({"op": "nvml"}, bundle.nvml_source())
            case "fault":
                self._run.notice(f"{self.name}: the runner met a fault: {message['text']}")
            case _:
                self._listener.heard(self, message, blob)

    def _read_gpus(self, message: Message) -> None:
        self.reading = message
        gpus = None if message["gpus"] is None else tuple(map(Gpu.from_json, message["gpus"]))
        if gpus is not None:
            self.gpus = {gpu.uuid: gpu for gpu in gpus}
        self._run.tell(GpusRead(self.name, gpus, message["error"], message["hopeless"]))

    def probe(self) -> None:
        if self.link and not self._probing:
            self._probing = True
            self.send({"op": "probe"})

    def prepare(self, job: Job) -> None:
        is_wanted = not (self.draining or self._run.paused or self.is_outdated)
        if self.link and self.uploader and job.number not in self.ready and is_wanted:
            self.ready[job.number] = None
            if job.request.gpus != 0:
                self.probe()
            work = self._prepare(job, self.link, self.uploader)
            self._preparing[job.number] = self._run.spawn(work)

    def unprepare(self, job: int) -> None:
        """No more of the job's trials start here until it is prepared again."""
        self._preparing.pop(job, None)
        if job in self.ready:
            del self.ready[job]
            self._run.tell(Unprepared(self.name, str(job)))

    async def _prepare(self, job: Job, link: Link, uploader: Uploader) -> None:
        run, problem = self._run, None
        try:
            definition = job.definition(run.id, self.machine, run.secrets)
            manifests = job.manifests(self.machine)
            await uploader.ensure(one for each in manifests for one in run.objects.members(each))
            self._check(job, definition, await link.call("define", **definition))
        except UnreachableError:
            return
        except (MachineError, ConfigError) as error:
            problem = str(error)
            self._announce(f"{self.name}: {problem}")
        if link is self.link and self._preparing.get(job.number) is asyncio.current_task():
            self.ready[job.number] = problem is None
            run.tell(Prepared(self.name, job.request.environment, problem))

    def _check(self, job: Job, definition: Message, found: Message) -> None:
        ours, theirs = job.spec.python, found.get("version")
        if ours and theirs and ours != theirs:
            raise MachineError(
                f"its trials run {theirs} ({found['program']}), and a function pickled by {ours} "
                "cannot be loaded there. Activate the same version in `setup`, or put the "
                'function in a module under `code` and pass it as "module:function".'
            )
        for text in found.get("warnings", ()):
            self._run.warn(self.name, text)
        if job.spec.environment.preload:
            cold = found.get("cold")
            if not job.spec.environment.reuse and definition["environment"]["setup"]:
                cold = "with `reuse: false` each trial has its own `setup`"
            if cold:
                self._run.notice(f"`preload` has no effect, and trials start cold: {cold}.")

    async def aclose(self, *, dismiss: bool) -> None:
        """With `dismiss`, waits until the runner has ended. Otherwise it stays for `resume`."""
        self._leaving = True
        if dismiss and self.link:
            self.send({"op": "close"})
            hurry = self._run.spawn(self._run.hurried.wait())
            either = [self._task, hurry]
            await asyncio.wait(either, timeout=_GOODBYE, return_when=asyncio.FIRST_COMPLETED)
            hurry.cancel()
        self._task.cancel()
        await asyncio.wait([self._task])
