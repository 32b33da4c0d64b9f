"""Choosing each machine's transport."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from ..model.machine import LOCAL, Machine
from .base import Prompt, Transport
from .process import LocalTransport
from .ssh.answers import Answers, Shared
from .ssh.connections import Connections
from .ssh.openssh import OpensshTransport
from .ssh.transport import SshTransport


class Connector:
    """Makes the transports of one dispatcher, which share gateways, keys and answers.

    `notify` gets notices for the user, such as a new host key. Without a `prompt`, a login that
    needs an answer fails and says what to set instead.
    """

    def __init__(self, notify: Callable[[str], None], prompt: Prompt | None) -> None:
        self._shared = Shared(notify, Answers(prompt))
        self._transports: list[Transport] = []
        self._connections = Connections(self._shared)

    def transport(self, machine: Machine) -> Transport:
        """A new transport, which connects on its first use."""
        transport: Transport
        if machine.host == LOCAL:
            transport = LocalTransport()
        elif machine.transport == "openssh":
            transport = OpensshTransport(machine, self._shared)
        else:
            transport = SshTransport(machine, self._connections)
        self._transports.append(transport)
        return transport

    async def aclose(self) -> None:
        """Drops every connection, those to gateways included."""
        for transport in self._transports:
            await transport.aclose()
        await self._connections.aclose()
        await asyncio.sleep(0)  # asyncio closes pipes and sockets on its next turn.
