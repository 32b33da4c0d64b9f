"""Makes each user's private folder for sockets, on the machine's own disk."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import stat
import time
from collections.abc import Callable

from .children import Failure
from .loop import Loop

_TOUCH_EVERY = 600.0


def private_folder(base: str) -> str:
    """`base/remotetrial-<uid>`, or a sibling with a random suffix if that name is not ours."""
    usual = os.path.join(base, f"remotetrial-{os.getuid()}")
    # A sibling comes first: its sockets stay in use when the usual name comes free again.
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(base)):
            path = os.path.join(base, name)
            if path.startswith(usual + "-") and _is_private(path):
                return path
    try:
        with contextlib.suppress(FileExistsError):
            os.mkdir(usual, 0o700)
        if _is_private(usual):
            return usual
        sibling = f"{usual}-{os.urandom(8).hex()}"
        os.mkdir(sibling, 0o700)
    except OSError as error:
        raise Failure(
            f"cannot make a private folder in {base}: {error.strerror}. "
            "Set TMPDIR in the machine's shell start-up file to a folder you can write.",
            "folder",
        ) from None
    return sibling


def _is_private(path: str) -> bool:
    found = os.lstat(path)
    return (
        stat.S_ISDIR(found.st_mode)
        and found.st_uid == os.getuid()
        and stat.S_IMODE(found.st_mode) & 0o777 == 0o700
    )


def enter(folder: str) -> str:
    """Moves into a runner's folder, which is made if need be. Gives its path, which may change.

    Sockets are named from the current folder, since a whole path may pass the 104-byte limit.
    """
    parent, name = os.path.split(folder)
    with contextlib.suppress(FileNotFoundError):
        if _is_private(parent):
            os.chdir(folder)
            return folder
    folder = os.path.join(private_folder(os.path.dirname(parent)), name)
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chdir(folder)
    return folder


class Listener:
    """A listening socket that outlasts the cleaners of /tmp.

    With `is_sole` it locks its folder, or raises `BlockingIOError`. That elects one runner, and
    keeps systemd-tmpfiles out.
    """

    def __init__(self, folder: str, name: str, *, is_sole: bool = False) -> None:
        self.folder = folder
        self._name = name
        self._is_sole = is_sole
        self._open()

    def _open(self) -> None:
        self.folder = enter(self.folder)
        with contextlib.ExitStack() as undo:
            self.fds = []
            if self._is_sole:
                self.fds.append(os.open(".", os.O_RDONLY))
                undo.callback(os.close, self.fds[0])
                fcntl.flock(self.fds[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._name)
            self.socket = undo.enter_context(socket.socket(socket.AF_UNIX))
            self.socket.bind(self._name)
            self.socket.listen(16)
            self.fds.append(self.socket.fileno())
            self._inode, self._touched = os.stat(self._name).st_ino, time.monotonic()
            self.close = undo.pop_all().close

    def _is_there(self) -> bool:
        with contextlib.suppress(OSError):
            return os.stat(f"{self.folder}/{self._name}").st_ino == self._inode
        return False

    def keep(self, loop: Loop, on_caller: Callable[[], object]) -> None:
        """Call it now and then. It may change the current folder, and raise `OSError`."""
        if self.socket.fileno() >= 0 and not self._is_there():
            loop.on_readable(self.socket.fileno(), None)
            self.close()
        if self.socket.fileno() < 0:
            self._open()
            loop.on_readable(self.socket.fileno(), on_caller)
        elif time.monotonic() - self._touched > _TOUCH_EVERY:  # other cleaners go by age
            self._touched = time.monotonic()
            for path in (f"{self.folder}/{self._name}", self.folder, os.path.dirname(self.folder)):
                os.utime(path)

    def leave(self) -> None:
        """Removes the socket, and its folder with the last one."""
        with contextlib.suppress(OSError):
            if self._is_there():
                os.unlink(f"{self.folder}/{self._name}")
            os.rmdir(self.folder)


def connect(name: str) -> socket.socket | None:
    """None if nobody listens there."""
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(10)
    try:
        sock.connect(name)
    except (FileNotFoundError, ConnectionError):
        sock.close()
        return None
    sock.settimeout(None)
    return sock
