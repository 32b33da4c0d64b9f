"""Sending objects to a machine, each at most once."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from types import NoneType

from ..code.objects import Objects
from ..runner.protocol import Put
from ..runner.wire import CHUNK
from .link import Link

_WINDOW = 8  # pieces under way, which bounds memory and the wait of other messages


class Uploader:
    """Sends objects over one link, and remembers which the machine has."""

    def __init__(self, link: Link, objects: Objects) -> None:
        self._link = link
        self._objects = objects
        self._there: set[str] = set()
        self._lock = asyncio.Lock()

    def push(self, digests: Iterable[str]) -> bool:
        """Sends small objects without asking first. False if a large one needs `ensure`."""
        wanted = [digest for digest in digests if digest not in self._there]
        if self._lock.locked() and wanted:
            return False
        if any(self._objects.size(digest) >= CHUNK for digest in wanted):
            return False
        for digest in wanted:
            for _ in self._send(digest):
                self._there.add(digest)
        return True

    async def ensure(self, digests: Iterable[str]) -> None:
        async with self._lock:
            wanted = list(set(digests) - self._there)
            if not wanted:
                return
            missing = await self._link.call({"op": "missing", "digests": wanted}, list[str])
            marks, unmarked = [], 0
            for digest in missing:
                for size in self._send(digest):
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
        with self._objects.open(digest) as file:
            offset, last = 0, False
            while not last:
                piece = file.read(CHUNK)
                last = len(piece) < CHUNK
                put: Put = {"op": "put", "digest": digest, "offset": offset, "last": last}
                self._link.send(put, piece)
                offset += len(piece)
                yield len(piece)
