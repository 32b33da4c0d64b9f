"""What this machine can tell about a process id that the driver listed."""

from __future__ import annotations

import functools
import os
import pwd
import re


def lineage(pid: int) -> tuple[int | None, list[int]]:
    """A process's user id, and its own id followed by its ancestors'.

    The list is empty for a process that has ended, is hidden, or is outside this container.
    """
    owner = None
    pids: list[int] = []
    while pid and pid not in pids:
        try:
            with open(f"/proc/{pid}/status", "rb") as file:
                status = file.read()
        except OSError:
            break
        match = re.search(rb"\nState:\t[^ZX].*?\nPPid:\t(\d+).*?\nUid:\t(\d+)", status, re.DOTALL)
        if match is None:
            break
        if owner is None:
            owner = int(match[2])
        pids.append(pid)
        pid = int(match[1])
    return owner, pids


def named_keeper(pid: int) -> int | None:
    """The keeper that a process's variables name. One under Docker does not descend from it."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            match = re.search(rb"(?:^|\0)REMOTETRIAL_KEEPER=(\d+)", file.read())
    except OSError:
        return None
    return int(match[1]) if match else None


def is_another_users(pid: int) -> bool:
    """Tells even where /proc hides other users' processes. Signal 0 is never delivered."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (ProcessLookupError, OverflowError):
        pass
    return False


@functools.lru_cache(maxsize=256)  # A look-up may go to a directory server.
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return f"uid {uid}"
