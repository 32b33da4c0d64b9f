"""Reaching one node of a job: through `srun` while the job lasts, and through its files after."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from ...errors import MachineError, UnreachableError
from ...hosts.link import Link
from ..host import Host
from . import commands
from .allocation import Allocation
from .login import Login
from .prospects import TRIES
from .queue import Queue


class Reach:
    """`give_up` is told when a job that Slurm calls running keeps failing to answer."""

    def __init__(
        self,
        login: Login,
        queue: Queue,
        allocation: Allocation,
        number: int,
        is_busy: Callable[[Host], bool],
        give_up: Callable[[Allocation, str], None],
    ) -> None:
        self._login = login
        self._queue = queue
        self._allocation = allocation
        self._number = number
        self._is_busy = is_busy
        self._give_up = give_up
        self._just_started = allocation.state == "RUNNING"
        self._failures = 0

    async def connect(self) -> Link:
        allocation = self._allocation
        if not (self._just_started or allocation.over):
            await self._ask_slurm()  # `srun` does not tell a cut from the end of the job
        self._just_started = False
        if allocation.over or self._failures >= TRIES:
            return await self._read_remains()
        if allocation.state != "RUNNING":
            raise UnreachableError(f"{self._queue.complaint or allocation.wait_text()}.")
        call = {**self._login.call(allocation.place(self._number)), "role": "step"}
        try:
            link = await self._login.attach(call, commands.step(str(allocation.id), self._number))
        except UnreachableError:
            raise
        except MachineError as error:
            self._failures += not self._queue.complaint
            if self._failures >= TRIES:
                self._give_up(allocation, str(error))
            raise UnreachableError(str(error)) from None
        self._failures = 0
        return link

    async def _ask_slurm(self) -> None:
        login, node = self._login.host, self._allocation.nodes[self._number]
        answer = self._queue.next_answer()
        while not answer.done():
            if login.state == "failed":
                raise MachineError(f"its login node, {login.name}, cannot be used.")
            if login.reason and node.state != "unreachable":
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
