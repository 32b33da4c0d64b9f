"""Reaching one node of a job: through `srun` while the job lasts, and through its files after."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable

from ...errors import MachineError, UnreachableError
from ...remote.link import Link
from ...runner.protocol import Attach
from ..machines.host import Host
from . import commands
from .allocation import Allocation, NodeHost
from .login import Login
from .queue import Queue
from .refusals import TRIES


class NodeLink:
    """Connects to one node. `unanswered` is told while its job runs and it stays silent."""

    def __init__(
        self,
        login: Login,
        queue: Queue,
        allocation: Allocation,
        number: int,
        is_busy: Callable[[Host], bool],
        unanswered: Callable[[Allocation, NodeHost, str], None],
    ) -> None:
        self._login = login
        self._queue = queue
        self._allocation = allocation
        self._number = number
        self._is_busy = is_busy
        self._unanswered = unanswered
        self._just_started = allocation.state == "RUNNING"
        self._was_linked = False
        self._failures = 0

    async def connect(self) -> Link:
        allocation = self._allocation
        if self._was_linked:  # only the first try is news: a job may stay suspended for hours
            self._queue.stir()
        if not (self._just_started or allocation.over):
            await self._ask_slurm()  # `srun` does not tell a cut from the end of the job
        self._just_started = self._was_linked = False
        if allocation.over:
            return await self._read_remains()
        if allocation.state != "RUNNING":
            raise UnreachableError(f"{self._queue.complaint or allocation.wait_text()}.")
        call: Attach = {**self._login.call(allocation.place(self._number)), "role": "step"}
        login_link = self._login.open_link()
        try:
            link = await self._login.attach(call, commands.step(str(allocation.id), self._number))
        except MachineError as error:
            said = "; ".join(re.findall(r"srun: .*[^.\s]", str(error))[-3:])
            cause = f"{said}." if said else str(error)
            if not (self._queue.complaint or login_link.broken):
                self._failures += 1
                if self._failures >= TRIES:
                    self._unanswered(allocation, allocation.nodes[self._number], cause)
            raise UnreachableError(cause) from None
        self._failures, self._was_linked = 0, True
        return link

    async def _ask_slurm(self) -> None:
        login, node = self._login, self._allocation.nodes[self._number]
        answer = self._queue.next_answer()
        while not answer.done():
            if login.has_failed:
                raise MachineError(f"its login node, {login.name}, cannot be used.")
            if login.reason and (node.has_failed or not node.reason):
                raise UnreachableError(f"its login node, {login.name}, is out of reach.")
            await asyncio.wait([answer], timeout=0.2)

    async def _read_remains(self) -> Link:
        """A runner on the login node finds the outcomes and logs that the job left in `work_dir`.

        The host is draining by now, so nothing is ever started there.
        """
        if not self._is_busy(self._allocation.nodes[self._number]):
            await asyncio.Event().wait()  # until the fleet retires the host
        call = self._login.call(self._allocation.place(self._number))
        return await self._login.attach({**call, "name": f"{call['name']}-ended"})
