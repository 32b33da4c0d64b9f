"""The lock that makes one process a run's dispatcher, also among hosts that share its folder.

On some network disks each host sees only its own locks. So the holder also writes who it is into
the file, and touches that every few seconds.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict, cast

from .. import system
from ..errors import RunError

BEAT = 2.0
STALE = 90.0  # allows for a network disk's caches, and for clocks that differ
_SIZE = 512  # the note always has this length, so that a full disk still takes it


class Holder(TypedDict):
    pid: int
    host: str
    boot: str
    device: int  # differs between two mounts of one disk
    opened: float
    is_held: bool


class RunLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._ours: Holder | None = None

    def _look(self) -> tuple[Holder | None, bool, bool]:
        """Its latest holder, whether that is on another host, and whether it is still at work."""
        holder, is_locked = None, False
        try:
            with self._path.open("rb") as file:  # opening it makes NFS ask the server
                about = os.fstat(file.fileno())
                with contextlib.suppress(ValueError):
                    holder = json.loads(file.read(_SIZE))
                system.lock(file.fileno(), shared=True)
        except BlockingIOError:
            is_locked = True
        except OSError:
            return None, False, False
        if not isinstance(holder, dict):  # format 1 wrote only a process id
            return None, False, is_locked
        note = cast(Holder, holder)
        is_this_host = note["host"] == system.host_name() or note["boot"] == (_boot() or None)
        is_away = not (is_this_host and note["device"] == about.st_dev)
        is_fresh = note["is_held"] and time.time() - about.st_mtime < STALE
        return note, is_away, is_locked or (is_away and is_fresh)

    def holder(self) -> Holder | None:
        return self._look()[0]

    def holder_elsewhere(self) -> Holder | None:
        """The latest holder, if that was on another host. SQLite's own locks do not reach there."""
        holder, is_away, _ = self._look()
        return holder if is_away else None

    def is_held(self) -> bool:
        return self._look()[2]

    def opened(self) -> float:
        """When it was last taken."""
        return holder["opened"] if (holder := self.holder()) else self._path.stat().st_mtime

    def beat(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._path)

    def check(self) -> None:
        """Raises if another host has taken this process for dead, and resumed the run."""
        if holder := self.successor():
            raise RunError(f"The run in {self._path.parent} was resumed on {holder['host']}.")

    def successor(self) -> Holder | None:
        holder = self.holder()
        return (
            holder if holder and self._ours and holder["opened"] != self._ours["opened"] else None
        )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        if self.holder_elsewhere() and self.is_held():
            raise self._refusal()
        try:
            fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise RunError(f"Cannot write in {self._path.parent}: {error.strerror}.") from None
        with contextlib.ExitStack() as undo:
            undo.callback(os.close, fd)
            for _ in range(20):  # `is_held` takes the lock for an instant
                with contextlib.suppress(BlockingIOError):
                    system.lock(fd)
                    break
                time.sleep(0.01)
            else:
                raise self._refusal()
            undo.callback(system.unlock, fd)  # a fork of the user's may share `fd`
            ours = Holder(
                pid=os.getpid(),
                host=system.host_name(),
                boot=_boot(),
                device=os.fstat(fd).st_dev,
                opened=time.time(),
                is_held=True,
            )
            self._ours = ours if self._note(ours) else None
            try:
                yield
            finally:
                if self.holder() == ours:
                    self._note({**ours, "is_held": False})

    def _note(self, holder: Holder) -> bool:
        """Through a descriptor of its own, since NFS sends a write when that closes."""
        try:
            with self._path.open("r+b") as file:
                file.write(json.dumps(holder).encode().ljust(_SIZE))
        except OSError:  # on a full disk the journal gives the message
            return False
        return True

    def _refusal(self) -> RunError:
        holder, is_away, _ = self._look()
        where = f", in process {holder['pid']}" if holder else ""
        if holder and is_away:
            where += f" on {holder['host']}. If that has died, try again in {STALE:.0f} s"
        return RunError(
            f"The run in {self._path.parent} is already running{where}. "
            "Watch it with `remotetrial status`, or end it with `remotetrial stop`."
        )


def _boot() -> str:
    """The same in all containers of one host. Empty where the system does not tell."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
