"""A transport runs one command on a machine and hands back its pipes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias

Prompt: TypeAlias = Callable[[str, bool], Awaitable[str]]
"""Asks the user a question. The flag says whether the answer may be echoed."""


class Channel(Protocol):
    """A running command's standard input and output. Its standard error is always drained."""

    async def read(self) -> bytes:
        """The next bytes of output; empty at its end. A broken link raises `UnreachableError`."""

    def write(self, data: bytes) -> None:
        """Queues bytes. It never raises: a broken link shows in `read` and `drain`."""

    async def drain(self) -> None:
        """Waits until the queued bytes are few."""

    async def ending(self) -> tuple[int | None, str]:
        """After the end of output: the exit status if known, and the last of standard error."""

    async def aclose(self) -> None:
        """Closes the pipes without waiting for the other side. Calling it twice is harmless."""


class Transport(Protocol):
    async def open(self, line: str) -> Channel:
        """Runs `line` in the user's shell, after logging in if there is no live connection.

        Raises `UnreachableError` when trying again may help, and `MachineError` when it cannot.
        """

    async def aclose(self) -> None:
        """Drops the connection without waiting for the other side. `open` makes a new one."""
