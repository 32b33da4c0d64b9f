"""Bringing a trial's output files back. The machine's file names are never trusted."""

from __future__ import annotations

import collections
import contextlib
import errno
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .. import system
from ..code.ignore import matcher
from ..errors import MachineError, RemoteError, UnreachableError
from ..runner.protocol import ListFiles, Listing, ReadFile, Version
from ..runner.wire import CHUNK
from .link import Link
from .names import LocalNames
from .progress import Progress

_WINDOW = 8
_TRIES = 3
_DRAFT = ".remotetrial-part-"
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EFBIG)


async def download(
    link: Link,
    trial: int,
    patterns: Sequence[str],
    target: Path,
    may_place: Callable[[Path], bool] = lambda _: True,
    key: str | None = None,
    tell: Callable[[str], None] | None = None,
) -> list[Path]:
    """Copies the matching files below `target`. Each appears whole or not at all.

    A file that cannot be had raises `MachineError`, after the others. A full or broken disk here
    raises `OSError`. `may_place` is asked just before a copy takes its name. With an attempt's
    `key`, it is an error if that attempt's files were removed. `tell` hears how far it is.
    """
    is_chosen = matcher(patterns)
    copies, problems, names = [], [], LocalNames(target, tell)
    request: ListFiles = {"op": "list", "trial": trial}
    listed = await link.call({**request, "key": key} if key else request, Listing)
    chosen = [each for each in listed if is_chosen(each[0].lstrip("/"))]
    progress = Progress("fetching files", sum(version[0] for *_, version in chosen), tell)
    for name, mode, version in chosen:
        try:
            path = names.path(name)
            with _draft_beside(path) as draft:
                await _copy_one_version(link, trial, name, version, draft, progress)
                draft.chmod(mode & 0o755 | 0o600)
                if may_place(path):
                    system.patiently(draft.replace, path)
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


@contextlib.contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_DRAFT}{os.urandom(6).hex()}")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


async def _copy_one_version(
    link: Link, trial: int, name: str, version: Version, draft: Path, progress: Progress
) -> None:
    """A running trial may save its checkpoint again, and a mix of two would be useless."""
    for _ in range(_TRIES):
        try:
            await _copy(link, trial, name, version, draft, progress)
            return
        except RemoteError as error:
            if error.code != "changed":
                raise
        listed = await link.call({"op": "list", "trial": trial}, Listing)
        version = next((now for each, _, now in listed if each == name), version)
    raise MachineError(
        f"{name!r}: it changed while it was being copied, {_TRIES} times. Fetch it when the trial "
        "has ended"
    )


async def _copy(
    link: Link, trial: int, name: str, version: Version, draft: Path, progress: Progress
) -> None:
    read: ReadFile = {"op": "read", "trial": trial, "path": name, "version": version, "offset": 0}
    calls = (link.call({**read, "offset": at}, bytes) for at in range(0, version[0], CHUNK))
    reads = collections.deque(itertools.islice(calls, _WINDOW))
    try:
        with draft.open("wb") as file:
            while reads:
                progress.add(file.write(await reads.popleft()))
                reads += itertools.islice(calls, 1)
    finally:
        for pending in reads:
            if not pending.cancel():
                pending.exception()
