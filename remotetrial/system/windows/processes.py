"""Windows' processes: no fork, and pipes on which an event loop cannot wait."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import ctypes
import io
import msvcrt
import os
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

from .kernel import call

if TYPE_CHECKING:
    import asyncio

CAN_RUN_TRIALS: bool = False
REUSE_ADDRESS: bool = False  # here it would let two servers have one port
APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}

_FORKED = "REMOTETRIAL_FORKED"  # holds the child's handle of the pipe to its parent
_THIS_PROCESS = ctypes.c_void_p(-1)
_PIECE = 1 << 16


def host_name() -> str:
    return socket.gethostname()


def command_line(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words)


def shell_script(lines: str) -> str:
    """cmd.exe would drop all but the first."""
    return "& ".join(filter(str.strip, lines.splitlines()))


def terminate(process: subprocess.Popen[bytes]) -> None:
    """What it has started sees the end of its pipes."""
    with contextlib.suppress(OSError):
        process.terminate()


# A thread copies between each pipe and a socket. That suits both of asyncio's loops, and Jupyter
# chooses the one that has no pipes at all.


async def read_pipe(protocol: asyncio.Protocol, pipe: IO[bytes]) -> asyncio.ReadTransport:
    return await _through_socket(protocol, pipe, _to_socket)


async def write_pipe(protocol: asyncio.Protocol, pipe: IO[bytes]) -> asyncio.WriteTransport:
    return await _through_socket(protocol, pipe, _to_pipe)


async def _through_socket(
    protocol: asyncio.Protocol, pipe: IO[bytes], copy: Callable[[socket.socket, IO[bytes]], None]
) -> asyncio.Transport:
    import asyncio

    ours, theirs = socket.socketpair()
    _in_thread(copy, theirs, pipe)
    return (await asyncio.get_running_loop().create_connection(lambda: protocol, sock=ours))[0]


@contextlib.contextmanager
def as_stdio(sock: socket.socket) -> Iterator[tuple[int, int]]:
    (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
    _in_thread(_to_pipe, sock.dup(), io.FileIO(our_output, "w"))
    _in_thread(_to_socket, sock, io.FileIO(our_input))
    try:
        yield their_input, their_output
    finally:
        os.close(their_input)
        os.close(their_output)


def _in_thread(
    copy: Callable[[socket.socket, IO[bytes]], None], sock: socket.socket, pipe: IO[bytes]
) -> None:
    def run() -> None:
        with contextlib.suppress(OSError, ValueError), sock, pipe:  # either end may close first
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            copy(sock, pipe)

    threading.Thread(target=run, name="pipe", daemon=True).start()


def _to_socket(sock: socket.socket, pipe: IO[bytes]) -> None:
    while data := pipe.read(_PIECE):
        sock.sendall(data)
    sock.shutdown(socket.SHUT_WR)


def _to_pipe(sock: socket.socket, pipe: IO[bytes]) -> None:
    while data := sock.recv(_PIECE):
        pipe.write(data)


def fork() -> Callable[[], int] | int:
    """The child is this same command, started again. It knows itself when it comes here."""
    if inherited := os.environ.pop(_FORKED, None):
        os.set_handle_inheritable(int(inherited), False)
        return msvcrt.open_osfhandle(int(inherited), os.O_WRONLY)
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    child = _start_again(msvcrt.get_osfhandle(writer))
    os.close(writer)
    return lambda: 0 if os.read(reader, 1) else child.wait()


def _start_again(handle: int) -> subprocess.Popen[bytes]:
    python, env = sys.executable, {**os.environ, _FORKED: str(handle)}
    if (real := getattr(sys, "_base_executable", python)) != python:
        # A virtual environment's python.exe would stay on the console, and end its child when
        # that closes. `multiprocessing` passes it by in the same way.
        python, env["__PYVENV_LAUNCHER__"] = real, python

    def start(flags: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [python, *sys.orig_argv[1:]],
            stdin=sys.stdin,
            stdout=sys.stdout,
            stderr=sys.stderr,
            env=env,
            creationflags=flags,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
        )

    try:
        return start(subprocess.CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:  # the terminal's job object lets no process out
        return start(0)


def outlive_terminal() -> str | None:
    """A job object that kept this process may end it. Only the innermost shows its limits."""
    is_in_a_job = ctypes.c_int()
    call("IsProcessInJob", _THIS_PROCESS, None, ctypes.byref(is_in_a_job))
    if is_in_a_job:
        return (
            "This terminal holds on to its programs, and may end the run when it closes. Keep it "
            "open, or `remotetrial resume` afterwards: trials that are running go on."
        )
    return None


def leave_terminal() -> None:
    # Python's own streams write to a console and to nothing else.
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.FileIO(fd, "a", closefd=False), "utf-8", "backslashreplace", "\n", write_through=True
        )
        for fd in (1, 2)
    )
    with contextlib.suppress(OSError):  # it had none
        call("FreeConsole")
