"""The login node. Its runner runs Slurm's commands, and never a trial."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from ...errors import MachineError, UnreachableError
from ...hosts.attach import attach, runner_call
from ...hosts.link import Link, Message
from ...model.machine import Machine
from ...transport import Transport
from ...transport.buffered import printable
from ..host import Host
from ..run import Run
from .commands import PREFIXES, log_path

_PATIENCE = 60.0
_LATE = f"the command timed out after {_PATIENCE:g} s"


@attrs.frozen
class Answer:
    output: str
    complaint: str | None  # None if the command succeeded


class Login:
    """The jobs' links go through this one's connection, so a cluster costs one login."""

    def __init__(
        self,
        run: Run,
        name: str,
        machine: Machine,
        transport: Transport,
        epoch: Callable[[], Sequence[int]],
        on_connect: Callable[[], None],
    ) -> None:
        self.folder = ""  # the run's own, under `work_dir`
        self.python = ""
        self._run = run
        self._place = f"{name}/login"  # the same machine may be on its way in or out as a plain one
        self._transport = transport
        self._epoch = epoch
        self._on_connect = on_connect
        self._prefix: tuple[str, ...] = ()
        self.host = Host(run, name, machine, self._connect, self, {})

    async def _connect(self) -> Link:
        await self._transport.aclose()  # a connection that fell silent may still look open
        return await self.attach(self.call(self._place))

    def connected(self, host: Host, link: Link) -> None:
        self.folder = f"{link.hello['work_dir']}/runs/{self._run.id}"
        self.python = link.hello["python"]
        host.agreed()
        self._on_connect()

    def heard(self, host: Host, message: Message, blob: bytes) -> None:
        self._run.log.debug("unexpected", machine=host.name, op=message["op"])

    def call(self, place: str) -> Message:
        return runner_call(self._run.id, place, self.host.machine, self._epoch())

    async def attach(self, call: Message, through: Sequence[str] = ()) -> Link:
        wrap = [*self._prefix, *through] if through else []
        return await attach(self._transport, self.host.machine, call, wrap)

    @property
    def link(self) -> Link:
        if self.host.link is None:
            raise UnreachableError(f"{self.host.name}: {self.host.reason or 'connecting.'}")
        return self.host.link

    async def find_slurm(self) -> None:
        if not self._prefix:
            for prefix in PREFIXES:
                answer = await self._ask([*prefix, "sh", "-c", "command -v sbatch"])
                if not answer.complaint:
                    self._prefix = prefix
                    return
                if answer.complaint == _LATE:
                    self._run.notice(f"{self.host.name}: a login shell hangs there. Trying again.")
                    raise UnreachableError(_LATE)
            raise MachineError(
                "it has no `sbatch`, not even in a login shell. Name a Slurm login node, or remove "
                "`slurm` to run trials on this machine itself"
            )

    async def make_folder(self) -> str | None:
        """Slurm makes no folder for a job's log. Returns what went wrong, if anything."""
        try:
            await self.link.call("room")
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
        return await self._ask([*self._prefix, *argv], text)

    async def _ask(self, argv: Sequence[str], text: str = "") -> Answer:
        try:
            status, output, errors = await self.link.call(
                "run", argv=argv, input=text, timeout=_PATIENCE
            )
        except UnreachableError:
            raise
        except MachineError as error:
            return Answer("", _LATE if "did not answer" in str(error) else str(error))
        said = "; ".join(printable(errors)[-1000:].splitlines())
        return Answer(output, (said or f"exit status {status}") if status else None)
