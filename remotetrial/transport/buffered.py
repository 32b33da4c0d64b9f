"""What all channels share: bounded buffers between a command's pipes and their reader."""

from __future__ import annotations

import asyncio
import contextlib
import re
from abc import ABC, abstractmethod

from ..errors import UnreachableError

_MOST_UNREAD = 1 << 20
_MOST_STDERR = 8192
_EXIT_WAIT = 5.0
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(data: bytes | bytearray | str) -> str:
    """A machine's words, without anything that would steer the user's terminal."""
    text = data if isinstance(data, str) else data.decode(errors="replace")
    return _TERMINAL_CODES.sub("", text).strip()


class BufferedChannel(ABC):
    """A `Channel` whose subclass reports what happens to the pipes through the `on_` methods."""

    def __init__(self) -> None:
        self._unread: list[bytes] = []
        self._unread_size = 0
        self._stderr = bytearray()
        self._status: int | None = None
        self._output_ended = False
        self._input_ended = False
        self._break: str | None = None
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()
        self._over = asyncio.Event()
        self.closed = False

    @abstractmethod
    def _send(self, data: bytes) -> None: ...

    @abstractmethod
    def _set_reading(self, reading: bool) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    async def read(self) -> bytes:
        while not (self._unread or self._output_ended):
            self._readable.clear()
            await self._readable.wait()
        if not self._unread and self._break:
            raise UnreachableError(self._break)
        data = b"".join(self._unread)
        self._unread.clear()
        self._unread_size = 0
        if len(data) >= _MOST_UNREAD and not self._output_ended:
            self._set_reading(True)
        return data

    def write(self, data: bytes) -> None:
        if not self._input_ended:
            self._send(data)

    async def drain(self) -> None:
        await self._writable.wait()
        if self._input_ended:
            raise UnreachableError(self._break or "the command there no longer reads its input.")

    async def ending(self) -> tuple[int | None, str]:
        if not self._over.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_EXIT_WAIT):
                    await self._over.wait()
        return self._status, printable(self._stderr)

    async def aclose(self) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._close()
        self.on_over()

    def on_output(self, data: bytes) -> None:
        self._unread.append(data)
        self._unread_size += len(data)
        self._readable.set()
        if self._unread_size >= _MOST_UNREAD:
            self._set_reading(False)

    def on_stderr(self, data: bytes) -> None:
        self._stderr += data
        del self._stderr[:-_MOST_STDERR]

    def on_output_end(self) -> None:
        self._output_ended = True
        self._readable.set()

    def on_input_end(self) -> None:
        self._input_ended = True
        self._writable.set()

    def on_writable(self, writable: bool) -> None:
        if writable or self._input_ended:
            self._writable.set()
        else:
            self._writable.clear()

    def on_over(self, broken: str | None = None) -> None:
        """Nothing more will come. `broken` says why, if the output may have been cut short."""
        if not self._output_ended:
            self._break = broken
        self.on_output_end()
        self.on_input_end()
        self._over.set()
