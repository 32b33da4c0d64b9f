"""A child process as a channel, and the transport for this machine.

asyncio's own subprocesses are no use here: closing their pipes kills them, where a command under
sshd sees the end of its input and lives on.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from .. import system
from ..errors import MachineError, UnreachableError
from .base import Channel
from .buffered import BufferedChannel
from .refusals import NO_LOCAL

# A child that was left behind may hold standard error open for good.
_STDERR_WAIT = 0.5


class _Pipe(asyncio.Protocol):
    def __init__(self, event: Callable[..., None], end: Callable[[], None]) -> None:
        self._event = event
        self._end = end

    def data_received(self, data: bytes) -> None:
        self._event(data)

    def pause_writing(self) -> None:
        self._event(False)

    def resume_writing(self) -> None:
        self._event(True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()


class Child(BufferedChannel):
    """A process in its own session, where Ctrl-C on the terminal does not reach it."""

    _process: subprocess.Popen[bytes]

    def __init__(self) -> None:
        super().__init__()
        self._input: asyncio.WriteTransport | None = None
        self._output: asyncio.ReadTransport | None = None
        self._errors: asyncio.ReadTransport | None = None
        self._stderr_ended = False

    async def start(
        self,
        argv: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdio: tuple[int, int] = (subprocess.PIPE, subprocess.PIPE),
    ) -> Self:
        """With descriptors as `stdio`, only standard error and the exit status come here."""
        loop = asyncio.get_running_loop()
        try:
            self._process = process = subprocess.Popen(
                argv,
                stdin=stdio[0],
                stdout=stdio[1],
                stderr=subprocess.PIPE,
                bufsize=0,
                env=env,
                **system.APART,
            )
        except OSError as error:
            program = argv if isinstance(argv, str) else argv[0]
            raise UnreachableError(f"could not start {program} here: {error.strerror}.") from error
        threading.Thread(target=self._reap, args=[loop], name="reaper", daemon=True).start()
        pipes = [pipe for pipe in (process.stderr, process.stdin, process.stdout) if pipe]
        try:
            errors = _Pipe(self.on_stderr, self._on_stderr_end)
            self._errors = await system.read_pipe(errors, pipes.pop(0))
            if pipes:
                sent = _Pipe(self.on_writable, self.on_input_end)
                self._input = await system.write_pipe(sent, pipes.pop(0))
                output = _Pipe(self.on_output, self.on_output_end)
                self._output = await system.read_pipe(output, pipes.pop(0))
        except BaseException:
            self.stop()
            for pipe in pipes:  # Those that were handed on are not ours to close.
                pipe.close()
            raise
        return self

    def stop(self) -> None:
        """Closes the pipes, and ends the process with those that it started."""
        self._terminate()
        self.close()

    def _terminate(self) -> None:
        if self._process.returncode is None:
            system.terminate(self._process)

    def _reap(self, loop: asyncio.AbstractEventLoop) -> None:
        status = self._process.wait()
        with contextlib.suppress(RuntimeError):  # The process outlived the loop.
            loop.call_soon_threadsafe(self._on_exit, status)

    def _on_exit(self, status: int) -> None:
        self._status = status
        if self._stderr_ended:
            self._over.set()
        else:
            asyncio.get_running_loop().call_later(_STDERR_WAIT, self._over.set)

    def _on_stderr_end(self) -> None:
        self._stderr_ended = True
        if self._status is not None:
            self._over.set()

    def _send(self, data: bytes) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(data)
        else:  # A writer that never yields to the loop would not hear of it otherwise.
            self.on_input_end()

    def _set_reading(self, reading: bool) -> None:
        if self._output:
            (self._output.resume_reading if reading else self._output.pause_reading)()

    def _close(self) -> None:
        if self._input and not self._input.is_closing():
            self._input.abort()
        for pipe in filter(None, [self._output, self._errors]):
            pipe.close()


async def run(argv: Sequence[str]) -> tuple[int | None, str, str]:
    """A short command's exit status, output and standard error. The caller sets the deadline."""
    child = await Child().start(argv)
    try:
        output = b""
        while data := await child.read():
            output += data
        status, stderr = await child.ending()
        return status, os.fsdecode(output), stderr
    finally:
        child.stop()


class LocalTransport:
    """Runs commands on this machine."""

    def __init__(self) -> None:
        self._children: list[Child] = []

    async def open(self, line: str) -> Channel:
        if not system.CAN_RUN_TRIALS:
            raise MachineError(NO_LOCAL)
        child = await Child().start(["/bin/sh", "-c", line])
        self._children = [*(old for old in self._children if not old.closed), child]
        return child

    async def aclose(self) -> None:
        while self._children:
            self._children.pop().close()
