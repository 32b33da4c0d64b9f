"""The login node. Its runner runs Slurm's commands, and never a trial."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence

import attrs

from ...errors import MachineError, RemoteError, UnreachableError
from ...model.machine import Machine
from ...remote.attach import attach
from ...remote.link import Link
from ...runner.protocol import Attach, Ran, RunProgram
from ...transport import Transport
from ...transport.buffered import printable
from ..events import Events
from ..machines.connection import Connection
from ..turns import Turns
from .commands import PREFIXES, log_path

_PATIENCE = 60.0
_LATE = f"the command timed out after {_PATIENCE:g} s"


@attrs.frozen
class Answer:
    """What a command on the login node printed."""

    output: str
    complaint: str | None  # None if the command succeeded

    @classmethod
    def of(cls, ran: Ran) -> Answer:
        said = "; ".join(printable(ran["errors"])[-1000:].splitlines())
        return cls(ran["output"], said or f"exit status {ran['status']}" if ran["status"] else None)


class Login(Connection):
    """A Slurm login node. The nodes' links go through it, so a cluster costs one login."""

    def __init__(
        self,
        name: str,
        machine: Machine,
        transport: Transport,
        turns: Turns,
        events: Events,
        make_call: Callable[[str, Machine], Attach],
        on_connect: Callable[[], None],
    ) -> None:
        super().__init__(name, machine, self._log_in, turns, events)
        self.folder = ""  # the run's own, under `work_dir`
        self.python = ""
        self.has_gres = True  # the cluster hands out GPUs, and not just whole nodes
        self._place = f"{name}/login"  # the same machine may be on its way in or out as a plain one
        self._transport = transport
        self._make_call = make_call
        self._on_connect = on_connect
        self._prefix: Sequence[str] = ()

    async def _log_in(self) -> Link:
        await self._transport.aclose()  # a connection that fell silent may still look open
        return await self.attach(self.call(self._place))

    def _linked(self, link: Link) -> None:
        self.folder = f"{link.hello['work_dir']}/runs/{self._turns.run}"
        self.python = link.hello["python"]
        self.agreed()
        self._on_connect()

    def call(self, place: str) -> Attach:
        return self._make_call(place, self.machine)

    async def attach(self, call: Attach, through: Sequence[str] = ()) -> Link:
        wrap = [*self._prefix, *through] if through else []
        return await attach(self._transport, self.machine, call, wrap)

    def open_link(self) -> Link:
        if self.link is None:
            raise UnreachableError(f"{self.name}: {self.reason or 'connecting.'}")
        return self.link

    async def find_slurm(self) -> None:
        try:
            if not self._prefix:
                prefix = await way_to_slurm(self._ask)
                self.has_gres = await has_gres(self._ask, prefix)
                self._prefix = prefix
        except RemoteError:
            self._events.notice(f"{self.name}: a login shell hangs there. Trying again.")
            raise UnreachableError(_LATE) from None

    async def make_folder(self) -> str | None:
        """Slurm makes no folder for a job's log. Returns what went wrong, if anything."""
        try:
            await self.open_link().call({"op": "room"}, int)
        except UnreachableError:
            raise
        except MachineError as error:
            return str(error)
        return None

    async def read_log(self, job_name: str) -> str | None:
        """The last lines of a job's log, or None if it has none."""
        answer = await self.run(["tail", "-c", "1000", log_path(self.folder, job_name)])
        return None if answer.complaint else "; ".join(printable(answer.output).splitlines()[-5:])

    async def run(self, argv: Sequence[str], text: str = "") -> Answer:
        try:
            return await self._ask([*self._prefix, *argv], text)
        except RemoteError:
            return Answer("", _LATE)

    async def _ask(self, argv: Sequence[str], text: str = "") -> Answer:
        """Raises `RemoteError` only if the command takes too long."""
        request: RunProgram = {"op": "run", "argv": argv, "input": text, "timeout": _PATIENCE}
        try:
            return Answer.of(await self.open_link().call(request, Ran))
        except RemoteError as error:
            if error.code == "timeout":
                raise
            return Answer("", str(error))


async def way_to_slurm(ask: Callable[[Sequence[str]], Awaitable[Answer]]) -> Sequence[str]:
    """The words to put before Slurm's commands on a login node."""
    for prefix in PREFIXES:
        if not (await ask([*prefix, "sh", "-c", "command -v sbatch"])).complaint:
            return prefix
    raise MachineError(
        "it has no `sbatch`, not even in a login shell. Name a Slurm login node, or remove "
        "`slurm` to run trials on this machine itself"
    )


async def has_gres(
    ask: Callable[[Sequence[str]], Awaitable[Answer]], prefix: Sequence[str]
) -> bool:
    """Whether some node has GPUs as a resource to ask for. If Slurm does not say, most do."""
    answer = await ask([*prefix, "sinfo", "--all", "--noheader", "--format=|%G"])
    listed = re.findall(r"\|(.*)", answer.output)
    return bool(answer.complaint or not listed) or any("gpu" in each for each in listed)
