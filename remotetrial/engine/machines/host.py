"""A host: a machine that takes trials. It reports its GPUs, and gets ready for each group."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Protocol

import attrs

from ...code.line_endings import crlf_advice, crlf_complaint
from ...errors import ConfigError, MachineError, RemoteError, UnreachableError
from ...model.gpus import Gpu
from ...model.machine import Machine
from ...remote import bundle
from ...remote.link import Link, gpus_in
from ...remote.upload import Uploader
from ...runner.protocol import AttemptNews, Defined, News, Reading
from ...runner.wire import PROTOCOL
from ...scheduler import Event as SchedulerEvent
from ...scheduler import GpusRead, Prepared, Unprepared
from ...supplies.errand import SharedError
from ..events import Events
from ..groups import Group
from ..provisioning import Provisioner
from ..turns import Turns
from .connection import Connect, Connection
from .exclusions import Cause

_TROUBLE_PAUSE = 5.0


class AttemptBooks(Protocol):
    """What hosts and their fleet need of the open attempts."""

    def connected(self, host: Host, link: Link) -> None:
        """Must lead to `host.agreed()`."""

    def heard(self, host: Host, message: AttemptNews, blob: bytes) -> None: ...

    def is_busy(self, host: Connection) -> bool: ...


class Host(Connection):
    """A machine that takes trials. It prepares for `groups`, which have unfinished trials."""

    def __init__(
        self,
        name: str,
        machine: Machine,
        connect: Connect,
        turns: Turns,
        events: Events,
        provisioner: Provisioner,
        attempts: AttemptBooks,
        groups: Mapping[int, Group],
    ) -> None:
        super().__init__(name, machine, connect, turns, events)
        self.uploader: Uploader | None = None
        self.clock = 0.0  # add it to the machine's times to get ours
        self.gpus: dict[str, Gpu] = {}
        self.reading: Reading | None = None
        self.ready: dict[int, bool | None] = {}  # by group; None while it is being prepared
        self.on_disk: Callable[[str], None] = lambda _: None  # hears `Defined.disk`
        self._provisioner = provisioner
        self._attempts = attempts
        self._groups = groups
        self._preparing: dict[int, asyncio.Task[None]] = {}  # the latest try for each group
        self._probing = False
        self._job_turn = asyncio.Lock()  # a queue's jobs get ready in order, and so start in order

    @property
    def is_outdated(self) -> bool:
        """Its runner is an earlier release's, in a Slurm job. It can only finish its trials."""
        return bool(self.link and self.link.hello.get("protocol") != PROTOCOL)

    @property
    def awaits_reading(self) -> bool:
        return self._probing and self.reading is None

    @property
    def is_getting_ready(self) -> bool:
        is_preparing = None in self.ready.values() and not self.exclusions.has(Cause.TROUBLE)
        return self.is_connecting or is_preparing or self.awaits_reading

    def _tell(self, event: SchedulerEvent) -> None:
        self._turns.tell(event)

    def _linked(self, link: Link) -> None:
        self.uploader = Uploader(link, self._provisioner.objects, self._tell_progress)
        self.clock = link.clock
        self._attempts.connected(self, link)
        for group in self._groups.values():
            self.prepare(group)

    def _tell_progress(self, text: str) -> None:
        self._events.notice(f"{self.name}: {text}")

    def _unlinked(self) -> None:
        self.uploader, self._probing = None, False
        self.ready.clear()

    def _handle(self, message: News, blob: bytes) -> None:
        if message["op"] == "gpus":
            gpus = gpus_in(message)
            gpus = gpus and tuple(map(self._in_our_time, gpus))
            self.reading = message
            self.gpus = self.gpus if gpus is None else {gpu.uuid: gpu for gpu in gpus}
            self._tell(GpusRead(self.name, gpus, message["error"], message["hopeless"]))
        elif message["op"] == "need_nvml":
            self.send({"op": "nvml"}, bundle.nvml_source())
        elif message["op"] == "fault":
            super()._handle(message, blob)
        else:
            self._attempts.heard(self, message, blob)

    def _in_our_time(self, gpu: Gpu) -> Gpu:
        since = gpu.claimed_since
        return attrs.evolve(gpu, claimed_since=since + self.clock) if since and self.clock else gpu

    def in_its_time(self, moment: float | None) -> float | None:
        """Runs compare their waits by the machine's clock, since their own may differ."""
        return moment and moment - self.clock

    def probe(self) -> None:
        if self.link and not self._probing:
            self._probing = True
            self.send({"op": "probe"})

    async def rest(self, trouble: str) -> None:
        """Takes no trial for a moment, after it could not start one or get ready."""
        self._events.notice(f"{self.name}: {trouble}.")
        self.exclusions.add(Cause.TROUBLE, trouble)
        await asyncio.sleep(_TROUBLE_PAUSE)
        self.exclusions.lift(Cause.TROUBLE)

    def start_afresh(self) -> None:
        """It lacks files that it was sent, so each group is prepared again."""
        if self.uploader:
            self.uploader.forget()
        for number in [number for number, is_ready in self.ready.items() if is_ready]:
            self.unprepare(number)
        for group in self._groups.values():
            self.prepare(group)

    def prepare(self, group: Group) -> None:
        is_wanted = not (self.is_leaving or self._turns.paused or self.is_outdated)
        if self.link and self.uploader and group.number not in self.ready and is_wanted:
            self.ready[group.number] = None
            if group.request.gpus != 0:
                self.probe()
            work = self._prepare(group, self.link, self.uploader)
            self._preparing[group.number] = self._turns.spawn(work)

    def unprepare(self, group: int) -> None:
        """No more of the group's trials start here until it is prepared again."""
        self._preparing.pop(group, None)
        if group in self.ready:
            del self.ready[group]
            self._tell(Unprepared(self.name, str(group)))

    async def _prepare(self, group: Group, link: Link, uploader: Uploader) -> None:
        problem = None
        setup = "\n".join(filter(None, [self.machine.setup, group.spec.environment.setup]))
        code, objects = group.code_on(self.machine), self._provisioner.objects
        if code and (complaint := crlf_complaint(objects, code, setup)):
            self._events.notice(crlf_advice(complaint))
        try:
            async with self._job_turn if group.spec.job else contextlib.nullcontext():
                found = await self._define(group, link, uploader)
        except UnreachableError:
            return
        except SharedError as error:  # the run's refusal says it, once for all machines
            problem = str(error)
        except (MachineError, ConfigError) as error:
            problem = str(error)
            self._announce(f"{self.name}: {problem}")
        else:
            if disk := found.get("disk"):
                self.on_disk(disk)
            for text in found.get("warnings", ()):
                self._events.warn(self.name, text)
            if cold := found.get("cold"):
                self._events.notice(f"`preload` has no effect, and trials start cold: {cold}.")
        if self._is_current(group, link):
            self.ready[group.number] = problem is None
            self._tell(Prepared(self.name, group.request.environment, problem))

    async def _define(self, group: Group, link: Link, uploader: Uploader) -> Defined:
        """Tries again while the disk is full, or if files were removed meanwhile."""

        def on_slow(text: str) -> None:
            self._announce(f"{self.name}: {text}")

        while self._is_current(group, link):
            try:
                return await self._provisioner.define(group, self.machine, link, uploader, on_slow)
            except RemoteError as error:
                if error.code not in ("full", "missing"):
                    raise
                uploader.forget()
                await self.rest(str(error))
        return {}

    def _is_current(self, group: Group, link: Link) -> bool:
        return link is self.link and self._preparing.get(group.number) is asyncio.current_task()
