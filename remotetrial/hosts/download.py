"""Bringing a trial's output files back. The machine's file names are never trusted."""

from __future__ import annotations

import collections
import errno
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import MachineError, UnreachableError
from ..runner.files import CHUNK
from .ignore import matcher
from .link import Link

_WINDOW = 8
_DRAFT = ".remotetrial-part-"
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EFBIG)


async def download(link: Link, trial: int, patterns: Sequence[str], target: Path) -> list[Path]:
    """Copies the matching files below `target`. Each appears whole or not at all.

    A file that cannot be had raises `MachineError`, after the others. A full or broken disk here
    raises `OSError`.
    """
    is_chosen = matcher(patterns)
    copies, problems = [], []
    for name, size, mode in await link.call("list", trial=trial):
        if not is_chosen(name.lstrip("/")):
            continue
        try:
            path = _inside(target, name)
            await _copy(link, trial, name, size, path)
            path.chmod(mode & 0o755 | 0o600)
        except UnreachableError:
            raise
        except MachineError as error:
            problems.append(str(error))
        except OSError as error:  # such as a name that this disk cannot hold
            if error.errno in _DISK_FAULTS:
                raise
            problems.append(f"{name!r}: {error.strerror}")
        else:
            copies.append(path)
    if problems:
        raise MachineError(problems[0] + f" (and {len(problems) - 1} more)" * (len(problems) > 1))
    return copies


def remove_drafts(target: Path) -> None:
    """Those that a killed process left."""
    for draft in target.rglob(f"{_DRAFT}*"):
        if draft.is_file():
            draft.unlink(missing_ok=True)


def _inside(target: Path, name: str) -> Path:
    path = target / name
    if "\0" in name or target.resolve() not in path.resolve().parents:
        raise MachineError(f"it named a file outside the trial's output folder: {name!r}")
    return path


async def _copy(link: Link, trial: int, name: str, size: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_DRAFT}{os.urandom(6).hex()}")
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
