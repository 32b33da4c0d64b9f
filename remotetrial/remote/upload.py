"""Sending files to a machine by digest: each at most once, and on from where a cut left it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import NoneType
from typing import Protocol

from ..code.objects import DamagedError, Objects
from ..runner.protocol import Put
from ..runner.wire import CHUNK
from .link import Link
from .progress import Progress
from .window import OVERHEAD

_DIGESTS = 2000  # in one message, or it would hold up the pings


class Files(Protocol):
    def size(self, digest: str) -> int: ...

    def pieces(self, digest: str, size: int, start: int = 0) -> Iterator[bytes]:
        """Each has `size` bytes but the last, which may be empty."""


class Sender:
    """Puts pieces into a store: a machine's objects, or the one for `folder`."""

    def __init__(self, link: Link, folder: str | None = None) -> None:
        self._link = link
        self._folder = folder
        self._batch: list[tuple[Put, bytes]] = []
        self._cost = 0

    async def starts(self, sizes: dict[str, int]) -> dict[str, int]:
        """For each of these digests, how many bytes an earlier try has left there."""
        found = dict.fromkeys(sizes, 0)
        if large := [digest for digest, size in sizes.items() if size > 4 * CHUNK][:_DIGESTS]:
            found |= await self._link.call(
                {"op": "partial", "digests": large, "folder": self._folder}, dict[str, int]
            )
        return {each: found[each] if 0 < found[each] < size else 0 for each, size in sizes.items()}

    async def put(self, digest: str, offset: int, data: bytes, last: bool) -> None:
        size = self._link.outward.piece
        for at in range(0, max(1, len(data)), size):
            is_last = last and at + size >= len(data)
            order = Put(op="put", digest=digest, offset=offset + at, last=is_last)
            if self._folder:
                order["folder"] = self._folder
            self._batch.append((order, piece := data[at : at + size]))
            self._cost += len(piece) + OVERHEAD
            if self._cost >= size:
                await self.flush()

    async def flush(self) -> None:
        """A later request reaches the machine after all that was put."""
        batch, cost, self._batch, self._cost = self._batch, self._cost, [], 0

        def ask() -> asyncio.Future[None]:
            for order, piece in batch:
                self._link.send(order, piece)
            return self._link.call({"op": "ping"}, NoneType)

        if batch:
            await self._link.outward.admit(cost, ask)

    async def send(
        self, files: Files, digests: Sequence[str], doing: str, tell: Callable[[str], None] | None
    ) -> None:
        sizes = {digest: files.size(digest) for digest in digests}
        starts = await self.starts(sizes)
        progress = Progress(doing, sum(sizes.values()) - sum(starts.values()), tell)
        for digest, start in starts.items():
            for number, piece in enumerate(files.pieces(digest, CHUNK, start)):
                await self.put(digest, start + number * CHUNK, piece, len(piece) < CHUNK)
                progress.add(len(piece))
        await self.flush()


class Uploader:
    """Sends a run's objects over one link, and remembers which the machine has."""

    def __init__(
        self, link: Link, objects: Objects, tell: Callable[[str], None] | None = None
    ) -> None:
        self._tell = tell  # hears how far a long upload is
        self._link = link
        self._objects = objects
        self._there: set[str] = set()
        self._lock = asyncio.Lock()  # two uploads of one file would write into each other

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
                for data in self._objects.pieces(digest, CHUNK):
                    self._link.send(Put(op="put", digest=digest, offset=0, last=True), data)
                self._there.add(digest)
            return True
        return False

    def forget(self) -> None:
        """The machine lacks something that was sent: a write failed, or its files were removed."""
        self._there.clear()

    async def ensure(self, digests: Iterable[str]) -> None:
        async with self._lock:
            link, wanted = self._link, list(set(digests) - self._there)
            missing: list[str] = []
            for some in _in_batches(wanted):
                named = set(await link.call({"op": "missing", "digests": some}, list[str]))
                # A digest becomes a path here, so one that was not offered must not be opened.
                missing += [digest for digest in some if digest in named]
            await Sender(link).send(self._objects, missing, "sending files", self._tell)
            for some in _in_batches(missing):
                await link.call({"op": "stored", "digests": some}, NoneType)
            self._there.update(wanted)


def _in_batches(digests: list[str]) -> Iterator[list[str]]:
    return (digests[at : at + _DIGESTS] for at in range(0, len(digests), _DIGESTS))
