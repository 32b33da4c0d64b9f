"""Linux and macOS. Slow imports wait for their use, so that `status` answers at once."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pwd
import resource
import select
import shlex
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio
    import socket
    import subprocess

assert sys.platform != "win32"

_T = TypeVar("_T")
_INPUT_MODES, _LOCAL_MODES = 0, 3

# Files


def lock(fd: int, *, shared: bool = False, wait: bool = False) -> None:
    """Holds until the file closes. Raises `BlockingIOError` if another has the lock."""
    fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))


def unlock(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)


def sync(path: Path) -> None:
    """Puts a file on the disk itself."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def patiently(action: Callable[..., _T], *arguments: object) -> _T:
    """Moves, removes or opens a file that another program may have open for a moment."""
    return action(*arguments)


def link(path: Path, folder: Path) -> None:
    """Makes `path` stand for `folder`. Reach that through `follow`, and end it with `unlink`."""
    path.symlink_to(folder)


def follow(path: Path) -> Path:
    """A path that opens the folder for which `path` stands, or else `path` itself."""
    return path


def permissions(path: Path, about: os.stat_result) -> int:
    """Those that a copy of this file or folder gets on a machine."""
    return about.st_mode & 0o777


def legal_name(name: str) -> str:
    """A name from a machine, with `_` for whatever no file here may have in its name."""
    return name


def allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(hard, count)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


# Processes

CAN_RUN_TRIALS: bool = True
REUSE_ADDRESS: bool = True
"""Whether a server needs SO_REUSEADDR to listen again on the port that it has just left."""
APART: dict[str, Any] = {"start_new_session": True}
"""`Popen`'s keywords for a child that has no terminal, so that Ctrl-C does not reach it."""


def host_name() -> str:
    return os.uname().nodename


def command_line(words: Sequence[str]) -> str:
    return shlex.join(words)


def shell_script(lines: str) -> str:
    """What `shell=True` needs to run these lines one after another."""
    return lines


def terminate(process: subprocess.Popen[bytes]) -> None:
    """Ends a child that was started `APART`."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)


async def read_pipe(protocol: asyncio.Protocol, pipe: IO[bytes]) -> asyncio.ReadTransport:
    """This and `write_pipe` take the pipe over, even if they are cancelled."""
    import asyncio

    return (await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe))[0]


async def write_pipe(protocol: asyncio.Protocol, pipe: IO[bytes]) -> asyncio.WriteTransport:
    import asyncio

    return (await asyncio.get_running_loop().connect_write_pipe(lambda: protocol, pipe))[0]


@contextlib.contextmanager
def as_stdio(sock: socket.socket) -> Iterator[tuple[int, int]]:
    """Gives a socket away, as the input and the output of the child that is started meanwhile."""
    with sock:
        yield sock.fileno(), sock.fileno()


def fork() -> Callable[[], int] | int:
    """Goes on in two processes, joined by a pipe.

    The child gets a descriptor, to which it writes once it has left the terminal. The parent gets
    a function that waits for that and returns 0, or else returns the child's exit status.
    """
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.close(reader)
        return writer
    os.close(writer)

    def wait() -> int:
        status = 0 if os.read(reader, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return status if status >= 0 else 128 - status

    return wait


def outlive_terminal() -> str | None:
    """Prepares to. If this process will still end with its user's session, says why."""
    from ..runner import session

    session.outlive_logout("dispatcher")
    if session.ends_at_logout():
        return (
            "This computer ends your programs when you log out, and the run would stop. To "
            "keep it going, run `loginctl enable-linger`."
        )
    return None


def leave_terminal() -> None:
    """Call it once the standard descriptors lead elsewhere."""
    os.setsid()


# The terminal

USUAL_TERM = "dumb"
"""The kind of terminal to assume where TERM is not set."""


def prepare_output() -> None:
    """Makes the standard streams take escape codes, and raise `BrokenPipeError` with no reader."""


@contextlib.contextmanager
def on_ending(handle: Callable[[int], object]) -> Iterator[None]:
    """Meanwhile the running loop calls `handle` with SIGINT, SIGTERM, or SIGHUP's number."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    with contextlib.ExitStack() as undo:
        for number in numbers:
            undo.enter_context(_on_signal(number, handle, number))
        yield


def on_resize(handle: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    return _on_signal(signal.SIGWINCH, handle)


@contextlib.contextmanager
def _on_signal(number: int, handle: Callable[..., object], *arguments: int) -> Iterator[None]:
    import asyncio

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(number, handle, *arguments)
    try:
        yield
    finally:
        loop.remove_signal_handler(number)


@contextlib.contextmanager
def on_suspend(handle: Callable[[], object]) -> Iterator[None]:
    """Meanwhile the running loop calls `handle` on Ctrl-Z, and the process then stops as usual."""
    import asyncio

    if signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
        yield
        return
    loop = asyncio.get_running_loop()

    def suspend() -> None:
        handle()
        loop.remove_signal_handler(signal.SIGTSTP)
        signal.raise_signal(signal.SIGTSTP)  # returns after `fg` or `bg`
        loop.add_signal_handler(signal.SIGTSTP, suspend)

    loop.add_signal_handler(signal.SIGTSTP, suspend)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGTSTP)


@contextlib.contextmanager
def on_continue(handle: Callable[[], object]) -> Iterator[None]:
    """Calls `handle` after Ctrl-Z and `fg`, before anything else runs."""
    before = signal.signal(signal.SIGCONT, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGCONT, before)


def is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stdout.fileno()) == os.getpgrp()
    except OSError:  # not the controlling terminal, so there is no background
        return True


def takes_output() -> bool:
    """False after Ctrl-S, when a write would wait."""
    return bool(select.select([], [sys.stdout], [], 0)[1])


def has_input() -> bool:
    """Whether bytes wait on a standard input that is a pipe or a file."""
    with contextlib.suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


@contextlib.contextmanager
def raw_keys() -> Iterator[Callable[[], bytes]]:
    """A function that waits for standard input. A terminal passes on each key, Ctrl-C too."""
    with contextlib.ExitStack() as undo:
        if os.isatty(0):
            undo.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        yield lambda: os.read(0, 4096)


def can_ask() -> bool:
    try:
        os.close(_open_terminal())
    except OSError:
        return False
    return True


def _open_terminal() -> int:
    return os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)


@contextlib.contextmanager
def asking(question: str, echo: bool) -> Iterator[Callable[[], str | None]]:
    """Shows a question. The function gives the line that was typed, or None until there is one.

    Raises `OSError` or `EOFError` if there can be no answer.
    """
    line = b""

    def poll() -> str | None:
        nonlocal line
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(fd, 4096)):
                raise EOFError("the input ended")
            line += data
        return line[:-1].decode(errors="replace") if line.endswith(b"\n") else None

    try:
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, fd := _open_terminal())
            if os.tcgetpgrp(fd) != os.getpgrp():
                # Touching the terminal from the background would stop the whole process.
                raise EOFError("this command runs in the background")
            stack.callback(termios.tcsetattr, fd, termios.TCSANOW, termios.tcgetattr(fd))
            # A secret that was half typed must not reach the shell's prompt.
            stack.callback(termios.tcflush, fd, termios.TCIFLUSH)
            modes = termios.tcgetattr(fd)
            modes[_INPUT_MODES] |= termios.ICRNL
            modes[_LOCAL_MODES] &= ~termios.ECHO
            modes[_LOCAL_MODES] |= termios.ICANON | termios.ECHONL | (termios.ECHO if echo else 0)
            termios.tcsetattr(fd, termios.TCSAFLUSH, modes)
            os.write(fd, question.encode(errors="replace"))
            stack.callback(lambda: line.endswith(b"\n") or os.write(fd, b"\n"))
            yield poll
    except termios.error as error:
        raise OSError(*error.args) from None


# OpenSSH

SSH_FOLDER = "/etc/ssh"
USUAL_AGENT: str | None = None
"""Where the agent listens if SSH_AUTH_SOCK is not set."""
HAS_CONTROL_MASTER: bool = True
"""Whether `ssh` can use a login that another `ssh` has made."""
HAS_SSH_COPY_ID: bool = True


def ssh_program() -> str | None:
    import shutil

    return shutil.which("ssh")


def ssh_home() -> Path:
    """The folder that `ssh` means by `~`, which is not `$HOME`."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return Path(os.path.expanduser("~"))


def user_id() -> int:
    return os.getuid()


def proxy_command(line: str) -> str | list[str]:
    """What `Popen` needs to run a ProxyCommand as `ssh` does."""
    return [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {line}"]


def agent_address(path: str) -> Any:
    """What asyncssh's client needs to reach the agent there without holding up the loop."""
    return path
