"""Brings a resumable trial's output folder to its next machine, and deletes unneeded ones."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from types import NoneType

from ...config import read_machines
from ...errors import ConfigError, MachineError, UnreachableError
from ...record import Record
from ...remote.link import Link
from ...remote.relay import SourceError, relay
from ...remote.visit import visit
from ...transport import Connector
from ..events import Events
from ..machines.host import Host
from ..turns import Turns
from .states import Attempt, Phase, Trial


class Mover:
    def __init__(
        self,
        record: Record,
        turns: Turns,
        events: Events,
        hosts: Mapping[str, Host],
        connector: Connector,
    ) -> None:
        self.on_loss: Callable[[Trial, str], None] = lambda *_: None  # of its folder on `home`
        self._record = record
        self._turns = turns
        self._events = events
        self._hosts = hosts
        self._connector = connector
        self._removals: dict[tuple[str, str], asyncio.Task[None]] = {}  # by machine and folder

    def _disk(self, machine: str) -> str:
        """The same for machines that share `work_dir`."""
        return self._record.meta.disks.get(machine, machine)

    def are_apart(self, one: str, other: str) -> bool:
        """Whether two machines are known not to share `work_dir`."""
        disks = self._record.meta.disks
        return one in disks and other in disks and disks[one] != disks[other]

    def must_move(self, trial: Trial, machine: str) -> bool:
        is_portable = trial.home is not None and trial.group.spec.is_portable
        return is_portable and self._disk(trial.home or "") != self._disk(machine)

    def _folder(self, trial: Trial, number: int) -> str:
        job = trial.group.spec.job
        return f"{job}/trials/0" if job else f"{self._record.id}/trials/{number}"

    async def bring(self, attempt: Attempt, host: Host, link: Link) -> bool:
        """False if the attempt has to be placed again. Raises for a fault of `host`."""
        trial, home = attempt.trial, attempt.trial.home
        assert home is not None
        own = self._folder(trial, trial.row.number)
        if removal := self._removals.get((self._disk(host.name), own)):
            await asyncio.wait([removal])  # of the copy from its earlier stay there

        def tell(text: str) -> None:
            self._events.notice(f"{host.name}: trial {trial.row.number} is {text}")

        def is_wanted() -> bool:
            return attempt.phase is Phase.UNSENT and not attempt.stopping

        try:
            async with self._reaching(home) as source:
                await relay(
                    (source, self._folder(trial, trial.source)), (link, own), tell, is_wanted
                )
        except SourceError as error:
            self.on_loss(trial, f"{home}: {str(error).rstrip('.')}")
            return False
        return True

    @contextlib.asynccontextmanager
    async def _reaching(self, name: str) -> AsyncIterator[Link]:
        """It may have left the run, as when it was taken off the list or its Slurm job ended."""
        host = self._hosts.get(name)
        if host and host.is_up and host.link and not host.is_outdated:
            yield host.link
            return
        if host and not host.machine.slurm:
            raise UnreachableError(f"{name} is out of reach.")
        async with contextlib.AsyncExitStack() as stack:
            try:
                [machine] = read_machines([self._record.meta.known_machines[name]])
                transport = self._connector.transport(machine)
                stack.push_async_callback(transport.aclose)
                stay = await stack.enter_async_context(visit(transport, machine))
            except (MachineError, ConfigError) as error:
                raise SourceError(str(error)) from None
            yield stay.link

    def on_begin(self, attempt: Attempt) -> None:
        """Call it before the trial forgets its `home`."""
        trial = attempt.trial
        is_own = trial.source == trial.row.number
        has_moved = trial.home and self.are_apart(trial.home, attempt.parts[0].machine)
        if trial.home and is_own and has_moved and trial.group.spec.is_portable:
            self.discard(trial.home, self._folder(trial, trial.row.number))

    def discard(self, machine: str, folder: str) -> None:
        """A machine that is out of reach keeps it, for `gc`."""
        key = self._disk(machine), folder
        task = self._removals[key] = self._turns.spawn(self._remove(machine, folder))
        task.add_done_callback(lambda _: self._removals.pop(key, None))

    async def _remove(self, machine: str, folder: str) -> None:
        if not self._turns.commit():
            return
        await asyncio.to_thread(self._record.journal.make_durable, [])
        disk = self._disk(machine)
        near = (h for h in self._hosts.values() if self._disk(h.name) == disk and not h.is_outdated)
        if link := next((host.link for host in near if host.link), None):
            with contextlib.suppress(MachineError):
                await link.call({"op": "discard", "folder": folder}, NoneType)

    async def finish(self, patience: float) -> None:
        if self._removals:
            await asyncio.wait(list(self._removals.values()), timeout=patience)
