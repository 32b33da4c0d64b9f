"""Makes each user's private folder for sockets, on the machine's own disk."""

from __future__ import annotations

import contextlib
import os
import socket
import stat

from .children import Failure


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


def listen(name: str) -> socket.socket:
    """Sockets are named from the current folder, since a whole path may pass the 104-byte limit."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(name)
    listener.listen(16)
    return listener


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


def leave(folder: str, name: str) -> None:
    """Removes a socket, and its folder with the last one."""
    with contextlib.suppress(OSError):
        os.unlink(os.path.join(folder, name))
        os.rmdir(folder)
