"""Reads a machine's files in pieces, asking as far ahead as its link's window allows."""

from __future__ import annotations

import asyncio
import collections
import functools
from collections.abc import AsyncGenerator, Iterable
from typing import TypeAlias

from ..errors import RemoteError
from ..runner.protocol import ReadFile
from .link import Link
from .window import OVERHEAD

Piece: TypeAlias = tuple[ReadFile, bytes | RemoteError, bool]
"""What was asked, the answer, and whether that is the end of its file."""

_MOST_HELD = 16 << 20  # for a caller that takes pieces slower than they come


async def read_all(link: Link, files: Iterable[ReadFile]) -> AsyncGenerator[Piece]:
    """Each file from its `offset` on, in order. It ends with its first error."""
    asked = collections.deque[tuple[ReadFile, asyncio.Future[bytes], bool]]()
    failed: set[str] = set()
    held = 0

    async def oldest() -> Piece | None:
        nonlocal held
        request, answer, is_last = asked.popleft()
        held -= request["size"]
        try:
            data = (await answer)[: request["size"]]  # an earlier release's runner gives more
            if len(data) < request["size"]:
                raise RemoteError("it changed while it was being copied", "changed")
        except RemoteError as error:
            is_news = request["path"] not in failed
            failed.add(request["path"])
            return (request, error, True) if is_news else None
        return None if request["path"] in failed else (request, data, is_last)

    try:
        for file in files:
            offset, end, is_last = file["offset"], file["version"][0], False
            while not (is_last or file["path"] in failed):
                size = min(link.inward.piece, end - offset)
                request: ReadFile = {**file, "offset": offset, "size": size}
                ask = functools.partial(link.call, request, bytes)
                offset, held, is_last = offset + size, held + size, offset + size == end
                asked.append((request, await link.inward.admit(size + OVERHEAD, ask), is_last))
                while asked and (asked[0][1].done() or held > _MOST_HELD):
                    if piece := await oldest():
                        yield piece
        while asked:
            if piece := await oldest():
                yield piece
    finally:
        for _, answer, _ in asked:
            if not answer.cancel():
                answer.exception()
