"""A pseudo-terminal for `shell`. Its bytes travel over the link, whatever the transport is."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import termios

from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .children import Done


class Terminal:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._master, self._slave = os.openpty()  # with no slave open, reading would fail
        self._untyped = bytearray()
        self.path = os.ttyname(self._slave)
        os.set_blocking(self._master, False)

    def read(self, done: Done[bytes]) -> None:
        """Waits for output. Nothing is read until it is asked for, so a flood fills no memory."""

        def readable() -> None:
            with contextlib.suppress(BlockingIOError):
                data = os.read(self._master, 1 << 16)
                self._loop.on_readable(self._master, None)
                done(data)

        self._loop.on_readable(self._master, readable)

    def type(self, keys: bytes, size: tuple[int, int]) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        self._untyped += keys
        self._write()

    def _write(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self._untyped[: os.write(self._master, self._untyped)]
        self._loop.on_writable(self._master, self._write if self._untyped else None)

    def close(self) -> None:
        """Hangs up, which ends the shell."""
        self._loop.on_readable(self._master, None)
        self._loop.on_writable(self._master, None)
        os.close(self._master)
        os.close(self._slave)
