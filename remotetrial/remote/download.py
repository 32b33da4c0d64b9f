"""Bringing a trial's output files back. The machine's file names are never trusted."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

from .. import system
from ..code.ignore import matcher
from ..errors import MachineError, RemoteError
from ..runner.protocol import ListFiles, Listing, ReadFile, Version
from .link import Link
from .names import LocalNames
from .progress import Progress
from .reading import read_all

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
    drafts: Path | None = None,
) -> list[Path]:
    """Copies the matching files below `target`. Each appears whole or not at all.

    A file that cannot be had raises `MachineError`, after the others. A full or broken disk here
    raises `OSError`. `may_place` is asked just before a copy takes its name. With an attempt's
    `key`, it is an error if that attempt's files were removed. Without one the trial may still
    run, so `tell` hears of files that changed meanwhile. It always hears how far the copy is, and
    of folders that were not entered.
    With a folder for `drafts`, a call goes on where an earlier one was cut.
    """
    is_chosen = matcher(patterns)
    request: ListFiles = {"op": "list", "trial": trial}
    listed = await link.call({**request, "key": key} if key else request, Listing)
    chosen = [each for each in listed if each[2] and is_chosen(each[0].lstrip("/"))]
    copier = _Copier(link, trial, target, may_place, drafts, tell)
    for turn in range(_TRIES):  # a running trial may save its checkpoint again
        if turn:
            now = {each[0]: each for each in await link.call(request, Listing) if each[2]}
            chosen = [now.get(each[0], each) for each in chosen]
        if not (chosen := await copier.copy(chosen)):
            break
    if drafts:
        shutil.rmtree(drafts, ignore_errors=True)
    problems = copier.problems + [
        f"{name!r}: it changed while it was being copied, {_TRIES} times. Fetch it when the trial "
        "has ended"
        for name, *_ in chosen
    ]
    problems += _unentered(listed, is_chosen, tell)
    if problems:
        raise MachineError(_first_of(problems))
    if tell and copier.versions and not key:
        # A file that grows is taken for a log, but may be a checkpoint that is being saved.
        latest, copied = await link.call(request, Listing), copier.versions
        if busy := [repr(name) for name, _, now in latest if copied.get(name, now) != now]:
            tell(
                f"{_first_of(busy)} changed meanwhile, so the copy may be incomplete. Fetch it "
                "again when the trial has ended."
            )
    return copier.copies


def _unentered(
    listed: Listing, is_chosen: Callable[[str], bool], tell: Callable[[str], None] | None
) -> list[str]:
    """Gives a problem for each that was asked for and is unreadable, and tells of the others."""
    problems, doubts = list[str](), list[str]()
    for name, mode, _ in (each for each in listed if not each[2]):
        if stat.S_ISLNK(mode):
            doubts.append(f"{name!r} is a link to a folder elsewhere, whose files are left out")
        else:
            is_wanted = name == "." or is_chosen(name + "/")
            (problems if is_wanted else doubts).append(f"{name!r}: it cannot be read")
    if tell and doubts:
        tell(f"{_first_of(doubts)}.")
    return problems


def _first_of(texts: list[str]) -> str:
    return f"{texts[0]} (and {len(texts) - 1} more)" if texts[1:] else texts[0]


def remove_drafts(target: Path) -> None:
    """Those that a killed process left."""
    for draft in target.rglob(f"{_DRAFT}*"):
        if draft.is_file():
            draft.unlink(missing_ok=True)


@attrs.frozen
class _File:
    mode: int
    version: Version
    draft: Path


class _Copier:
    """Writes each file into a draft, which takes the file's name once it is whole."""

    def __init__(
        self,
        link: Link,
        trial: int,
        target: Path,
        may_place: Callable[[Path], bool],
        drafts: Path | None,
        tell: Callable[[str], None] | None,
    ) -> None:
        self.copies: list[Path] = []
        self.versions: dict[str, Version] = {}  # of the files that were read, by name
        self.problems: list[str] = []
        self._link = link
        self._trial = trial
        self._target = target
        self._may_place = may_place
        self._drafts = drafts
        self._open: dict[str, _File] = {}  # by its name on the machine
        self._tell = tell
        self._names = LocalNames(target, tell)  # it must see the files that came before
        self._make = functools.cache(functools.partial(Path.mkdir, parents=True, exist_ok=True))

    async def copy(self, files: Listing) -> Listing:
        """Gives those that changed meanwhile, since a mix of two versions would be useless."""
        changed: Listing = []
        reads = [read for each in files if (read := self._begin(*each))]
        progress = Progress(
            "fetching files", sum(r["version"][0] - r["offset"] for r in reads), self._tell
        )
        try:
            async with contextlib.aclosing(read_all(self._link, reads)) as pieces:
                async for read, data, is_last in pieces:
                    if (file := self._open.get(name := read["path"])) is None:
                        continue
                    if isinstance(data, RemoteError) and data.code == "changed":
                        changed.append((name, file.mode, file.version))
                        continue
                    with self._noting_problems(name):
                        if isinstance(data, RemoteError):
                            raise data
                        with file.draft.open("ab") as draft:
                            progress.add(draft.write(data))
                        if is_last:
                            self._place(name, file)
        finally:
            while self._open and not self._drafts:
                self._open.popitem()[1].draft.unlink(missing_ok=True)
        return changed

    @contextlib.contextmanager
    def _noting_problems(self, name: str) -> Iterator[None]:
        try:
            yield
        except (MachineError, OSError) as error:  # such as a name that this disk cannot hold
            if file := self._open.pop(name, None):
                file.draft.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
                raise
            text = f"{name!r}: {error.strerror}" if isinstance(error, OSError) else str(error)
            self.problems.append(text)

    def _begin(self, name: str, mode: int, version: Version) -> ReadFile | None:
        """What is still to be read of a file. None if it is here already, or cannot be had."""
        with self._noting_problems(name):
            is_here = self._drafts and self._names.exists(name)
            if is_here and _is_copy(path := self._names.path(name), version):
                self._may_place(path)  # so that the caller knows the file as one of this call's
                self.copies.append(path)
                return None
            self._make(self._drafts or self._target)
            draft, offset = self._target / f"{_DRAFT}{os.urandom(6).hex()}", 0
            if self._drafts:
                draft = self._drafts / hashlib.sha256(ascii([name, version]).encode()).hexdigest()
                offset = draft.stat().st_size if draft.exists() else 0
            self._open[name] = _File(mode, version, draft)
            return ReadFile(op="read", trial=self._trial, path=name, version=version, offset=offset)
        return None

    def _place(self, name: str, file: _File) -> None:
        self._make((path := self._names.path(name)).parent)
        file.draft.chmod(file.mode & 0o755 | 0o600)
        if self._drafts:
            os.utime(file.draft, ns=(file.version[-1], file.version[-1]))  # for `_is_copy`
        if self._may_place(path):
            system.patiently(file.draft.replace, path)
        else:
            file.draft.unlink()
        self.versions[name] = self._open.pop(name).version
        self.copies.append(path)


def _is_copy(path: Path, version: Version) -> bool:
    """To the microsecond, which most disks can store."""
    about = path.stat() if path.exists() else None
    found = about and (about.st_size, about.st_mtime_ns // 1000)
    return found == (version[0], version[-1] // 1000)
