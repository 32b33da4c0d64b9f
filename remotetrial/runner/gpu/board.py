"""The notice board that all runs and users of a machine share: Linux abstract socket names.

Binding a name is atomic and needs no rights, everyone can list the names, and the kernel removes
one when its last holder dies in whatever way. Elsewhere than on Linux the board stays empty.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import socket
import sys
import time
from collections.abc import Iterator, Sequence

_TABLE = "/proc/net/unix"
_PREFIX = "remotetrial-1/"
_NOTICE = rb" @remotetrial-1/((?:lease|claim|want)/[0-9a-f/]{1,90})\n"
_MUTEX_PATIENCE = 0.02
_serials = itertools.count()


scope = ""
"""Added to each key. A Slurm job sets it, since what it was granted is shared with no other run."""


def key(text: str) -> int:
    """A number short enough for a name, which has 107 bytes in all. hashlib is slow to import."""
    return int.from_bytes((scope + text).encode(), "big") % (2**64 - 59)


def _name(kind: str, *numbers: int) -> str:
    return "/".join([kind, *(f"{number:x}" for number in numbers)])


class Lease:
    """One trial's slot on one GPU. A `cap` of 0 is no cap."""

    def __init__(
        self, gpu: int, run: int, uid: int, keeper: int, cap: int, memory: int, serial: int
    ) -> None:
        self.gpu = gpu
        self.run = run
        self.uid = uid
        self.keeper = keeper
        self.cap = cap
        self.memory = memory
        self.name = _name("lease", gpu, run, uid, keeper, cap, memory, serial)

    @classmethod
    def new(cls, gpu: int, run: int, keeper: int, cap: int | None, memory: int) -> Lease:
        cap, memory = min(cap or 0, 0xFFFFFF), min(memory, 0xFFFFFFFF)
        return cls(gpu, run, os.geteuid(), keeper, cap, memory, next(_serials))


class Claim:
    """A run's word, good until `expiry`, that it has waited for a GPU `since`. Both are in µs."""

    def __init__(self, gpu: int, run: int, since: int, expiry: int) -> None:
        self.gpu = gpu
        self.run = run
        self.since = since
        self.expiry = expiry
        self.name = _name("claim", gpu, run, since, expiry)


class Want:
    """Goes with a claim, and says whose it is and how many GPUs that run needs at once."""

    def __init__(self, gpu: int, uid: int, needs: int, expiry: int) -> None:
        self.gpu = gpu
        self.uid = uid
        self.needs = needs
        self.expiry = expiry
        self.name = _name("want", gpu, uid, needs, expiry)


def microseconds(seconds: float) -> int:
    return max(0, round(seconds * 1e6))


def post(name: str) -> socket.socket | None:
    """Puts `name` on the board until the socket is closed. None where there is no board."""
    if sys.platform != "linux":
        return None
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind("\0" + _PREFIX + name)
    except OSError:
        holder.close()
        raise
    return holder


def read() -> tuple[list[Lease], list[Claim], list[Want]]:
    leases, claims, wants = [], [], []
    for name in sorted(set(re.findall(_NOTICE, _table()))):
        kind, *fields = name.decode().split("/")
        numbers = [int(field, 16) for field in fields if field]
        if kind == "lease" and len(numbers) == 7:
            leases.append(Lease(*numbers))
        elif kind == "claim" and len(numbers) == 4:
            claims.append(Claim(*numbers))
        elif kind == "want" and len(numbers) == 4:
            wants.append(Want(*numbers))
    return leases, claims, wants


def _table() -> bytes:
    try:
        with open(_TABLE, "rb", buffering=0) as table:
            return b"".join(iter(lambda: table.read(1 << 16), b""))
    except (FileNotFoundError, PermissionError):
        return b""


@contextlib.contextmanager
def mutexes(gpus: Sequence[int]) -> Iterator[None]:
    """Takes turns with other runners, but does not wait long for one that may be stopped.

    Going ahead is safe, since everyone posts a lease before counting: of two rivals, the later
    sees the earlier. The mutex is there so that they do not both back off.
    """
    give_up = time.monotonic() + _MUTEX_PATIENCE
    with contextlib.ExitStack() as held:
        for gpu in sorted(gpus):
            mutex = _wait_for(_name("mutex", gpu), give_up)
            if mutex is not None:
                held.enter_context(mutex)
        yield


def _wait_for(name: str, give_up: float) -> socket.socket | None:
    while True:
        try:
            return post(name)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        if time.monotonic() > give_up:
            return None
        time.sleep(0.0002)
