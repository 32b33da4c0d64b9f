"""Forks the runner for slow work, and turns errors into text for the user."""

from __future__ import annotations

import contextlib
import errno
import gc
import json
import os
import signal
from collections.abc import Callable, Container

from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias, TypeVar

    from .protocol import Code

    T = TypeVar("T")
    Done: TypeAlias = "Callable[[T | Failure], None]"  # takes the result of slow work


_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EAGAIN, errno.ENOMEM)


class Failure(Exception):
    """A request cannot be met. The text is for the user."""

    def __init__(self, text: str, code: Code | None = None) -> None:
        super().__init__(text)
        self.code = code

    @staticmethod
    def of(error: Exception) -> Failure:
        if isinstance(error, Failure):
            return error
        return Failure(describe(error), "full" if getattr(error, "errno", 0) in _PASSING else None)


def describe(error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    import traceback

    trace = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return f"a fault in remotetrial's runner; please report it:\n{trace}"


def open_fds() -> list[int]:
    """Listing is far quicker than trying every number below a limit that may be a billion."""
    return [int(name) for name in os.listdir("/dev/fd")]


def fork(work: Callable[[], object], keep: Container[int] | None) -> int:
    """Runs `work` in a child, with the standard streams and `keep` open. None keeps all."""
    pid = os.fork()
    if pid:
        return pid
    try:
        gc.freeze()  # an inherited socket object must not close a descriptor's next owner
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        if keep is not None:
            close_fds(fd for fd in open_fds() if fd > 2 and fd not in keep)
        work()
    finally:
        os._exit(0)


def close_fds(fds: Any) -> None:
    for fd in fds:
        with contextlib.suppress(OSError):
            os.close(fd)


def reap(pid: int) -> None:
    """Waits for a process that is known to be ending. It need not be our child."""
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)


def offload(loop: Loop, work: Callable[[], T], done: Done[T]) -> int:
    """Runs slow work in a child, and gives `done` its result, which must be JSON."""
    reader, writer = os.pipe()
    received = bytearray()

    def answer() -> None:
        try:
            result: list[object] = [work(), None]
        except Exception as error:
            result = [None, [describe(error), Failure.of(error).code]]
        with open(writer, "w") as pipe:
            json.dump(result, pipe)

    def readable() -> None:
        data = os.read(reader, 1 << 16)
        received.extend(data)
        if not data:
            loop.on_readable(reader, None)
            os.close(reader)
            reap(pid)
            try:
                value, error = json.loads(received)
            except ValueError:
                value, error = None, ["a child of the runner was killed", "full"]
            done(Failure(*error) if error else value)

    try:
        pid = fork(answer, [writer])
    except OSError:
        os.close(reader)
        raise
    finally:
        os.close(writer)
    loop.on_readable(reader, readable)
    return pid


def watch_signals(loop: Loop, handlers: dict[int, Callable[[], object]]) -> None:
    """Runs each handler from the loop, never in the middle of other code."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in handlers:
        signal.signal(number, lambda *_: None)

    def readable() -> None:
        arrived = os.read(reader, 4096)
        for number, handler in handlers.items():
            if number in arrived:
                handler()

    loop.on_readable(reader, readable)
