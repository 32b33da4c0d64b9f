"""Bringing a trial's output files back. The machine's file names are never trusted."""

from __future__ import annotations

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import MachineError
from ..runner.files import CHUNK
from .ignore import matcher
from .link import Link

_WINDOW = 8


async def download(link: Link, trial: int, patterns: Sequence[str], target: Path) -> list[Path]:
    """Copies the matching files below `target`. Each appears whole or not at all.

    A write that fails here raises `OSError`.
    """
    chosen = matcher(patterns)
    copies = []
    for name, size, mode in await link.call("list", trial=trial):
        if chosen.culprit(name):
            copies.append(path := _inside(target, name))
            await _copy(link, trial, name, size, path)
            path.chmod(mode & 0o755 | 0o600)
    return copies


def _inside(target: Path, name: str) -> Path:
    path = target / name
    if "\0" in name or target.resolve() not in path.resolve().parents:
        raise MachineError(f"it named a file outside the trial's output folder: {name!r}")
    return path


async def _copy(link: Link, trial: int, name: str, size: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".part-{os.urandom(6).hex()}")
    offsets = iter(range(0, size, CHUNK))
    reads = collections.deque(
        link.call("read", trial=trial, path=name, offset=offset)
        for _, offset in zip(range(_WINDOW), offsets, strict=False)
    )
    try:
        with draft.open("wb") as file:
            while reads:
                file.write(await reads.popleft())
                if (offset := next(offsets, None)) is not None:
                    reads.append(link.call("read", trial=trial, path=name, offset=offset))
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
        for read in reads:
            if not read.cancel():
                read.exception()
