"""Carries an output folder from one machine to another, through this process's memory."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from types import NoneType
from typing import TypeVar

from ..errors import MachineError, RemoteError
from ..runner.protocol import Packed, ReadFile
from .link import Link
from .progress import Progress
from .reading import read_all
from .upload import Sender

T = TypeVar("T")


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
    sender, sizes = Sender(writer, folder), {each: found[each][1][0] for each in missing}
    starts = await sender.starts(sizes)
    progress = Progress(
        "moving its output folder", sum(sizes.values()) - sum(starts.values()), tell
    )
    digests = {found[each][0]: each for each in missing}
    reads = (
        ReadFile(
            op="read", trial=0, folder=origin, path=name, offset=starts[d], version=found[d][1]
        )
        for name, d in digests.items()
    )
    async with contextlib.aclosing(read_all(reader, reads)) as pieces:
        async for read, data, is_last in pieces:
            if isinstance(data, RemoteError):
                raise SourceError(str(data))
            if not is_wanted():
                return
            await sender.put(digests[read["path"]], read["offset"], data, is_last)
            progress.add(len(data))
    await sender.flush()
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
