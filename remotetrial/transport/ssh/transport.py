"""The transport that speaks SSH itself, through asyncssh."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ...errors import UnreachableError
from ...model.machine import Machine
from ..base import Channel
from . import failures
from .connections import Connections
from .target import Target, resolve

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

# sshd frees a session a moment after its channel has closed.
_PAUSES_WHEN_REFUSED = (0.02, 0.1)


class SshTransport:
    """A transport through asyncssh.

    One connection, and more only when `MaxSessions` leaves no room for a further channel.
    """

    def __init__(self, machine: Machine, connections: Connections) -> None:
        self._machine = machine
        self._connections = connections
        self._opening = asyncio.Lock()
        self._logins: list[SSHClientConnection] = []
        self._target: Target | None = None
        self.server_version = ""

    async def open(self, line: str) -> Channel:
        async with self._opening:
            self._logins = [login for login in self._logins if not login.is_closed()]
            for login in self._logins.copy():
                if channel := await _start(login, line):
                    return channel
            login = await self._log_in()
            self._logins.append(login)
            self.server_version = login.get_extra_info("server_version", "")
            if channel := await _start(login, line):
                return channel
            if login.is_closed():
                raise UnreachableError("the connection was lost right after the login.")
            login.abort()
            raise failures.no_sessions()

    async def aclose(self) -> None:
        while self._logins:
            self._logins.pop().abort()
        if self._target:
            self._connections.doubt(self._target)

    async def _log_in(self) -> SSHClientConnection:
        machine = self._machine
        self._connections.load()
        self._target = await resolve(machine)
        return await self._connections.log_in(self._target, machine.password, machine.passphrase)


async def _start(login: SSHClientConnection, line: str) -> Channel | None:
    from .channel import start

    for pause in _PAUSES_WHEN_REFUSED:
        if (channel := await start(login, line)) or login.is_closed():
            return channel
        await asyncio.sleep(pause)
    return await start(login, line)
