"""One end of a framed connection that never blocks."""

from __future__ import annotations

import array
import os
import socket
import time
from collections.abc import Callable, Sequence

from . import wire
from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import FromKeeper, FromRunner, ToKeeper

_CHUNK = 1 << 16


def send_fds(sock: socket.socket, data: bytes | bytearray, fds: Sequence[int]) -> int:
    return sock.sendmsg([data], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))])


def receive_fds(sock: socket.socket) -> tuple[bytes, list[int]]:
    data, extras, _, _ = sock.recvmsg(_CHUNK, socket.CMSG_SPACE(1024))
    fds = [fd for _, _, packed in extras for fd in array.array("i", packed)]
    for fd in fds:
        os.set_inheritable(fd, False)
    return data, fds


class Peer:
    """Frames over a pair of descriptors. `on_close` is called when the other side has gone."""

    def __init__(
        self,
        loop: Loop,
        fds: tuple[int, int],
        on_message: Callable[[Any, bytes], None],
        on_close: Callable[[], None],
    ) -> None:
        self._loop = loop
        self._in, self._out = fds
        self._on_message = on_message
        self._on_close = on_close
        self._decoder = wire.Decoder()
        self._unsent = bytearray()
        self.closed = False
        self.heard = time.monotonic()  # when its latest bytes came
        for fd in fds:
            os.set_blocking(fd, False)
        loop.on_readable(self._in, self._readable)

    def send(self, message: FromRunner | ToKeeper | FromKeeper, blob: bytes = b"") -> None:
        """Queues a frame until `flush`, so that several share one write."""
        if not self.closed:
            self._unsent += wire.encode(message, blob)

    def flush(self) -> None:
        if self._unsent:
            try:
                del self._unsent[: self._write()]
            except BlockingIOError:
                pass
            except OSError:
                self._unsent.clear()  # the reading side reports the loss, after the last frames
            self._loop.on_writable(self._out, self.flush if self._unsent else None)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._unsent.clear()
            self._loop.on_readable(self._in, None)
            self._loop.on_writable(self._out, None)
            self._release()

    def _readable(self) -> None:
        try:
            data = self._read()
            frames = self._decoder.feed(data)
        except BlockingIOError:
            return
        except (OSError, wire.WireError):
            data = b""
        if not data:
            self.close()
            self._on_close()
            return
        self.heard = time.monotonic()
        for message, blob in frames:
            if not self.closed:
                self._on_message(message, blob)

    def _read(self) -> bytes:
        return os.read(self._in, _CHUNK)

    def _write(self) -> int:
        return os.write(self._out, self._unsent)

    def _release(self) -> None:
        os.close(self._in)
        os.close(self._out)


class SocketPeer(Peer):
    """A peer on a Unix socket, which can carry descriptors along with its frames."""

    def __init__(
        self,
        loop: Loop,
        sock: socket.socket,
        on_message: Callable[[Any, bytes], None],
        on_close: Callable[[], None],
    ) -> None:
        super().__init__(loop, (sock.fileno(), sock.fileno()), on_message, on_close)
        self._socket = sock
        self._passing: Sequence[int] = ()
        self.received: list[int] = []

    def flush_with(self, fds: Sequence[int]) -> None:
        """The other side gets copies of `fds` no later than the queued frames."""
        self._passing = fds
        self.flush()
        self._passing = ()

    def _read(self) -> bytes:
        data, fds = receive_fds(self._socket)
        self.received += fds
        return data

    def _write(self) -> int:
        if self._passing:
            return send_fds(self._socket, self._unsent, self._passing)
        return super()._write()

    def _release(self) -> None:
        self._socket.close()
