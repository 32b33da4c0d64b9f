"""Finding every process of a trial, also those that left its group or its session."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable

from ..session import read_text

_PR_SET_CHILD_SUBREAPER = 36


def load_subreaper() -> Callable[[], bool]:
    """A call that makes orphans below the caller its children, and says whether it could."""
    try:
        import ctypes

        prctl = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return lambda: False
    return lambda: bool(prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def members(session: int | None, known: Iterable[int] = (), marker: bytes = b"") -> set[int]:
    """Live processes in `session`, in `known` or with `marker` in their environment.

    Their descendants count too. The caller never does.
    """
    table = _table()
    found = {pid for pid in known if pid in table}
    found.update(pid for pid, (_, sid) in table.items() if sid == session)
    if marker:
        found.update(pid for pid in table if marker in _environment(pid))
    children = children_by_parent(table)
    queue = list(found)
    while queue:
        fresh = [pid for pid in children.get(queue.pop(), ()) if pid not in found]
        found.update(fresh)
        queue += fresh
    return found - {os.getpid()}


def children_by_parent(table: dict[int, tuple[int, int]] | None = None) -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid, (parent, _) in (table or _table()).items():
        children.setdefault(parent, []).append(pid)
    return children


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def is_alive(pid: int) -> bool:
    return pid in _table()


def _table() -> dict[int, tuple[int, int]]:
    """Each live process's parent and session."""
    if not os.path.exists("/proc/self/stat"):
        return table_from_ps()
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = read_text(f"/proc/{name}/stat").rpartition(")")[2].split()
        # A process whose first thread has ended reads as a zombie while the others run.
        if fields and (fields[0] != "Z" or int(fields[17]) > 1):
            table[int(name)] = int(fields[1]), int(fields[3])
    return table


def table_from_ps() -> dict[int, tuple[int, int]]:
    import subprocess

    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True).stdout
    table = {}
    for pid, parent, state in map(bytes.split, listing.splitlines()):
        if not state.startswith(b"Z"):
            with contextlib.suppress(OSError):
                table[int(pid)] = int(parent), os.getsid(int(pid))
    return table


def _environment(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return file.read()
    except OSError:
        return b""
