"""Choosing each machine's transport."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..model.machine import LOCAL, Machine
from .answers import Answers
from .base import Prompt, Transport
from .library import load_asyncssh
from .openssh import OpensshTransport
from .process import LocalTransport
from .shared import Shared
from .ssh import SshTransport

if TYPE_CHECKING:
    from .connections import Connections


class Connector:
    """Makes the transports of one dispatcher, which share gateways, keys and answers.

    `notify` gets notices for the user, such as a new host key. Without a `prompt`, a login that
    needs an answer fails and says what to set instead.
    """

    def __init__(self, notify: Callable[[str], None], prompt: Prompt | None) -> None:
        self._shared = Shared(notify, Answers(prompt))
        self._transports: list[Transport] = []
        self._connections: asyncio.Future[Connections] | None = None

    def transport(self, machine: Machine) -> Transport:
        """A new transport, which connects on its first use."""
        transport: Transport
        if machine.host == LOCAL:
            transport = LocalTransport()
        elif machine.transport == "openssh":
            transport = OpensshTransport(machine, self._shared)
        else:
            transport = SshTransport(machine, self._load)
        self._transports.append(transport)
        return transport

    async def aclose(self) -> None:
        """Drops every connection, those to gateways included."""
        for transport in self._transports:
            await transport.aclose()
        if self._connections:
            await (await asyncio.shield(self._connections)).aclose()
        await asyncio.sleep(0)  # asyncio closes pipes and sockets on its next turn.

    def _load(self) -> asyncio.Future[Connections]:
        def load() -> Connections:
            load_asyncssh()
            from .connections import Connections

            return Connections(self._shared)

        if self._connections is None:
            self._connections = asyncio.get_running_loop().run_in_executor(None, load)
        return self._connections
