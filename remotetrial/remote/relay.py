"""Carries an output folder from one machine to another, through this process's memory."""

from __future__ import annotations

import asyncio
import collections
import itertools
import re
from collections.abc import Awaitable, Callable, Iterator
from pathlib import PurePosixPath
from types import NoneType
from typing import TypeVar

from ..errors import MachineError, RemoteError
from ..runner.protocol import Packed, Put, ReadFile, Version
from ..runner.wire import CHUNK
from .link import Link
from .progress import Progress

T = TypeVar("T")

_WINDOW = 8  # pieces under way on each link


class SourceError(MachineError):
    """The folder cannot be read where it is, so trying again would not help."""


async def relay(
    source: tuple[Link, str],
    target: tuple[Link, str],
    tell: Callable[[str], None],
    is_wanted: Callable[[], bool],
) -> None:
    """Each side is a link, and a folder below its `runs`. It gives up once it is not wanted."""
    (reader, origin), (writer, folder) = source, target
    packed = await _of_source(reader.call({"op": "pack", "folder": origin}, Packed))
    _check(packed)
    found = {digest: (name, version) for name, kind, _, digest, version in packed if kind == "file"}
    missing = await writer.call({"op": "stage", "folder": folder, "digests": [*found]}, list[str])
    progress = Progress("moving its output folder", sum(found[d][1][0] for d in missing), tell)

    def pieces(digest: str, name: str, version: Version) -> Iterator[tuple[Put, Awaitable[bytes]]]:
        for offset in range(0, max(1, version[0]), CHUNK):
            last = offset + CHUNK >= version[0]
            put = Put(op="put", folder=folder, digest=digest, offset=offset, last=last)
            read = ReadFile(
                op="read", trial=0, folder=origin, path=name, offset=offset, version=version
            )
            yield put, reader.call(read, bytes)

    coming = (piece for digest in missing for piece in pieces(digest, *found[digest]))
    reads, writes = collections.deque(itertools.islice(coming, _WINDOW)), []
    try:
        while reads and is_wanted():
            put, read = reads.popleft()
            writer.send(put, data := await _of_source(read))
            progress.add(len(data))
            writes.append(writer.call({"op": "ping"}, NoneType))
            if len(writes) >= _WINDOW:
                await writes.pop(0)
            reads += itertools.islice(coming, 1)
    finally:
        await asyncio.gather(*(read for _, read in reads), return_exceptions=True)
    if is_wanted():
        await writer.call({"op": "unpack", "folder": folder, "packed": packed}, NoneType)


async def _of_source(answer: Awaitable[T]) -> T:
    try:
        return await answer
    except RemoteError as error:
        raise SourceError(str(error)) from None


def _check(packed: Packed) -> None:
    """One machine must not be able to write outside the folder on another."""
    folders = {PurePosixPath(name) for name, kind, *_ in packed if kind == "folder"}
    for name, kind, _, digest, version in packed:
        path = PurePosixPath(name)
        is_inside = ".." not in path.parts and (len(path.parts) == 1 or path.parent in folders)
        is_sound = kind != "file" or (re.fullmatch("[0-9a-f]{64}", digest) and len(version) == 3)
        if path.is_absolute() or not (is_inside and is_sound):
            raise SourceError(f"it named a file outside the trial's output folder: {name!r}")
