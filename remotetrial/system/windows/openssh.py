"""The OpenSSH that comes with Windows."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import os
import threading
from pathlib import Path
from typing import IO, Any, Self

SSH_FOLDER = "__PROGRAMDATA__/ssh"  # as `ssh -G` prints it
USUAL_AGENT: str | None = r"\\.\pipe\openssh-ssh-agent"
HAS_CONTROL_MASTER: bool = False
HAS_SSH_COPY_ID: bool = False
_BUSY_PIPE_MS = 2000


def ssh_program() -> str | None:
    """The first on PATH that is neither Git's nor Cygwin's, which have paths of their own.

    `shutil.which` would also take one from the current folder.
    """
    for folder in map(Path, filter(None, os.get_exec_path())):
        is_foreign = any(os.path.exists(folder / dll) for dll in ("msys-2.0.dll", "cygwin1.dll"))
        if os.path.isfile(folder / "ssh.exe") and not is_foreign:
            return str(folder / "ssh.exe")
    return None


def ssh_home() -> Path:
    return Path.home()


def user_id() -> int:
    return 1  # what `ssh` puts for `%i`


def proxy_command(line: str) -> str | list[str]:
    return line  # no shell reads it


def agent_address(path: str) -> Any:
    return _AgentPipe(path)


class _AgentPipe:
    """asyncssh would read the pipe on the loop, while an agent may wait for its user's consent."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._pipe: IO[bytes] | None = None
        self._unsent = b""

    async def open_agent_connection(self) -> tuple[Self, Self]:
        return (connection := type(self)(self._path)), connection

    def write(self, data: bytes) -> None:
        self._unsent += data

    async def readexactly(self, count: int) -> bytes:
        import asyncio
        from concurrent.futures import Future

        answer: Future[bytes] = Future()

        def exchange() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(self._exchange(count))
                except (OSError, EOFError, ValueError) as error:
                    answer.set_exception(error)

        threading.Thread(target=exchange, name="agent", daemon=True).start()
        return await asyncio.wrap_future(answer)

    def _exchange(self, count: int) -> bytes:
        pipe = self._pipe = self._pipe or self._open()
        request, self._unsent, data = self._unsent, b"", b""
        if request:
            pipe.write(request)
        while len(data) < count:
            if not (more := pipe.read(count - len(data))):
                raise EOFError("the agent closed its pipe")
            data += more
        return data

    def _open(self) -> IO[bytes]:
        import _winapi

        for _ in range(10):  # logins come together, and a pipe takes one client at a time
            with contextlib.suppress(OSError):
                return open(self._path, "r+b", buffering=0)
            _winapi.WaitNamedPipe(self._path, _BUSY_PIPE_MS)
        return open(self._path, "r+b", buffering=0)

    def close(self) -> None:
        if self._pipe:  # closing waits for a read that is under way
            threading.Thread(target=self._pipe.close, name="agent", daemon=True).start()

    async def wait_closed(self) -> None:
        pass
