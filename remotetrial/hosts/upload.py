"""Sending objects to a machine, each at most once."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator

from .link import Link
from .objects import Objects

_PIECE = 256 << 10
_WINDOW = 8  # pieces under way, which bounds memory and the wait of other messages


class Uploader:
    """Serves one link."""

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
        if any(self._objects.size(digest) >= _PIECE for digest in wanted):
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
            missing = await self._link.call("missing", digests=wanted)
            marks, unmarked = [], 0
            for digest in missing:
                for size in self._send(digest):
                    unmarked += size + 200
                    if unmarked >= _PIECE:
                        marks.append(self._link.call("ping"))
                        unmarked = 0
                    if len(marks) >= _WINDOW:
                        await marks.pop(0)
            if missing:
                await self._link.call("stored", digests=missing)
            self._there.update(wanted)

    def _send(self, digest: str) -> Iterator[int]:
        with self._objects.open(digest) as file:
            offset, last = 0, False
            while not last:
                piece = file.read(_PIECE)
                last = len(piece) < _PIECE
                message = {"op": "put", "digest": digest, "offset": offset, "last": last}
                self._link.send(message, piece)
                offset += len(piece)
                yield len(piece)
