"""A command on an asyncssh connection, as a channel."""

from __future__ import annotations

import asyncio
import contextlib
import socket

import asyncssh

from ...errors import UnreachableError
from ..buffered import BufferedChannel, printable

OPEN_DEADLINE = 30.0
GATEWAY_DEADLINE = 5.0

# The default of 2 MiB holds a download to 20 MB/s at a round trip of 50 ms.
_WINDOW = 8 << 20


class SshChannel(BufferedChannel, asyncssh.SSHClientSession[bytes]):
    _channel: asyncssh.SSHClientChannel[bytes]

    def data_received(self, data: bytes, datatype: int | None) -> None:
        (self.on_output if datatype is None else self.on_stderr)(data)

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan

    def eof_received(self) -> bool:
        self.on_output_end()
        return True

    def pause_writing(self) -> None:
        self.on_writable(False)

    def resume_writing(self) -> None:
        self.on_writable(True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._status = self._channel.get_returncode()
        self.on_over(_broken(exc) if self._status is None else None)

    def _send(self, data: bytes) -> None:
        try:
            self._channel.write(data)
        except OSError:
            self.on_input_end()

    def _set_reading(self, reading: bool) -> None:
        (self._channel.resume_reading if reading else self._channel.pause_reading)()

    def _close(self) -> None:
        self._channel.abort()


def _broken(error: Exception | None) -> str:
    words = printable(str(error or "")).rstrip(".")
    return f"the connection was lost ({words})." if words else "the connection was lost."


async def start(connection: asyncssh.SSHClientConnection, line: str) -> SshChannel | None:
    """None if the server refuses, as at `MaxSessions`, or if the connection has closed."""
    session = SshChannel()
    _hurry(connection)
    try:
        async with asyncio.timeout(OPEN_DEADLINE):
            await connection.create_session(
                lambda: session, line, request_pty=False, encoding=None, window=_WINDOW
            )
    except asyncssh.ChannelOpenError:
        return None
    except TimeoutError:
        connection.abort()
        raise UnreachableError(
            f"logged in, but the server started no command within {OPEN_DEADLINE:g} s."
        ) from None
    except (OSError, asyncssh.Error) as error:
        raise UnreachableError(_broken(error)) from None
    return session


async def answers(gateway: asyncssh.SSHClientConnection) -> bool:
    """Runs `true`. A refusal is an answer too."""
    _hurry(gateway)
    try:
        async with asyncio.timeout(GATEWAY_DEADLINE):
            channel, _ = await gateway.create_session(
                asyncssh.SSHClientSession, "true", request_pty=False, encoding=None
            )
            channel.close()
    except TimeoutError:
        return False
    except (OSError, asyncssh.Error):
        pass
    return not gateway.is_closed()


def _hurry(connection: asyncssh.SSHClientConnection) -> None:
    """Saves 40 ms on a connection's first command.

    sshd holds its reply until we acknowledge its notices, and Linux holds that acknowledgement
    for more data. Sending undoes the cure, so it is applied once the request has left.
    """

    def acknowledge(sock: socket.socket | None) -> None:
        if sock and (option := getattr(socket, "TCP_QUICKACK", None)):
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, option, 1)

    asyncio.get_running_loop().call_soon(acknowledge, connection.get_extra_info("socket"))
