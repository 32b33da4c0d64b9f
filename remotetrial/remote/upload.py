"""Sending objects to a machine, each at most once."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from types import NoneType

from ..code.objects import DamagedError, Objects
from ..runner.wire import CHUNK
from .link import Link
from .progress import Progress

_WINDOW = 8  # pieces under way, which bounds memory and the wait of other messages


class Uploader:
    """Sends objects over one link, and remembers which the machine has."""

    def __init__(
        self, link: Link, objects: Objects, tell: Callable[[str], None] | None = None
    ) -> None:
        self._tell = tell  # hears how far a long upload is
        self._link = link
        self._objects = objects
        self._there: set[str] = set()
        self._lock = asyncio.Lock()

    def push(self, digests: Iterable[str]) -> bool:
        """Sends small objects without asking. The runner returns an attempt that lacks one.

        False if they need `ensure`.
        """
        wanted = [digest for digest in digests if digest not in self._there]
        if self._lock.locked() and wanted:
            return False
        if not all(self._objects.is_small(digest, CHUNK) for digest in wanted):
            return False
        with contextlib.suppress(DamagedError):  # `ensure` says so
            for digest in wanted:
                for _ in self._send(digest):
                    self._there.add(digest)
            return True
        return False

    def forget(self) -> None:
        """The machine lacks something that was sent: a write failed, or its files were removed."""
        self._there.clear()

    async def ensure(self, digests: Iterable[str]) -> None:
        async with self._lock:
            wanted = list(set(digests) - self._there)
            if not wanted:
                return
            missing = await self._link.call({"op": "missing", "digests": wanted}, list[str])
            marks, unmarked = [], 0
            progress = Progress("sending files", sum(map(self._objects.size, missing)), self._tell)
            for digest in missing:
                for size in self._send(digest):
                    progress.add(size)
                    unmarked += size + 200
                    if unmarked >= CHUNK:
                        marks.append(self._link.call({"op": "ping"}, NoneType))
                        unmarked = 0
                    if len(marks) >= _WINDOW:
                        await marks.pop(0)
            if missing:
                await self._link.call({"op": "stored", "digests": missing}, NoneType)
            self._there.update(wanted)

    def _send(self, digest: str) -> Iterator[int]:
        for number, piece in enumerate(self._objects.pieces(digest, CHUNK)):
            offset, last = number * CHUNK, len(piece) < CHUNK
            self._link.send({"op": "put", "digest": digest, "offset": offset, "last": last}, piece)
            yield len(piece)
