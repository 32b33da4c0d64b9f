"""A child process that is talked to, ended and reaped without ever blocking the loop."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable, Mapping, Sequence

from ..loop import Loop

_MOST_OUTPUT = 1 << 20


class Child:
    """Runs a shell line in a process group of its own, with both output streams in `output`.

    `on_change` is called when `output` has grown, and a last time once `gone` is true.
    A process stuck in a wedged driver survives even SIGKILL. It holds its pipe open meanwhile,
    so it is not `gone`, and its owner knows not to start another beside it.
    """

    def __init__(
        self,
        loop: Loop,
        line: str,
        arguments: Sequence[str],
        *,
        environ: Mapping[str, str],
        cwd: str,
        on_change: Callable[[], None],
    ) -> None:
        self.output = b""
        self.gone = False
        self.killed = False
        self._loop = loop
        self._on_change = on_change
        self._unsent = b""
        self._open = True
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            stdin, self._input = os.pipe()
            theirs.callback(os.close, stdin)
            ours.callback(os.close, self._input)
            self._output, stdout = os.pipe()
            theirs.callback(os.close, stdout)
            ours.callback(os.close, self._output)
            self._pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", f'cd "$0" 2>/dev/null; {line}', cwd, *arguments],
                environ,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, fd, target)
                    for target, fd in enumerate((stdin, stdout, stdout))
                ],
                setpgroup=0,
                setsigdef=[signal.SIGPIPE],
            )
            self._pipes = ours.pop_all()
        for fd, watch in ((self._input, loop.on_writable), (self._output, loop.on_readable)):
            os.set_blocking(fd, False)
            self._pipes.callback(watch, fd, None)
        loop.on_readable(self._output, self._read)

    def send(self, data: bytes) -> None:
        if self._open:
            self._unsent += data
            self._loop.on_writable(self._input, self._write)

    def kill(self) -> None:
        self.killed = True
        if not self.gone:  # Until the child is reaped, its id cannot pass to a stranger.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)

    def close(self) -> None:
        """Ends the child, and reports nothing more."""
        self._on_change = lambda: None
        self.kill()
        self._finish()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._input, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = b""
        if not self._unsent:
            self._loop.on_writable(self._input, None)

    def _read(self) -> None:
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return
        if not data:
            self._finish()
        elif len(self.output) < _MOST_OUTPUT:
            self.output += data
            self._on_change()
        else:
            self.kill()

    def _finish(self) -> None:
        self._open = False
        self._pipes.close()
        self._reap(0.001)

    def _reap(self, patience: float) -> None:
        if self.gone:
            return
        if os.waitpid(self._pid, os.WNOHANG)[0]:
            self.gone = True
            self._on_change()
        else:
            self._loop.call_later(patience, lambda: self._reap(min(2 * patience, 1.0)))
