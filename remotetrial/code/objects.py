"""What a run sends to machines, kept by SHA-256 in its folder so that `resume` has it too."""

from __future__ import annotations

import collections
import contextlib
import filecmp
import functools
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO, TypeAlias

from .. import system
from ..errors import RunError
from ..record import RunFolder
from .library import library_files

ManifestEntry: TypeAlias = tuple[str, str, int, str]
"""One line of a manifest: a name, `file`, `folder` or `link`, a mode, and a digest or target."""

_WORTH_SHARING = 16 << 10
_MOST_NEIGHBOURS = 100
_of_libraries: dict[str, bytes] = {}  # the objects that `library_manifest` has named


class DamagedError(RunError):
    """A stored object is gone, or no longer has its digest."""


class Objects:
    """The files in a run's `objects` folder. Any thread may add to them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with contextlib.suppress(OSError):
            if (self._folder / digest).stat().st_size == len(data):
                return digest
        return self.add_stream(io.BytesIO(data))

    def add_stream(self, source: BinaryIO) -> str:
        """Hashes what it stores, so a file that changes meanwhile cannot get the wrong name."""
        digest = hashlib.sha256()
        draft = self._folder / f"draft-{os.urandom(8).hex()}"
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            with draft.open("wb") as copy:
                while chunk := source.read(1 << 20):
                    digest.update(chunk)
                    copy.write(chunk)
            self._share(draft, digest.hexdigest())
            system.patiently(draft.replace, self._folder / digest.hexdigest())
        except OSError as error:
            draft.unlink(missing_ok=True)
            if isinstance(error, FileNotFoundError):
                RunFolder(self._folder.parent).check_in_place()
            raise RunError(
                f"Cannot write in {self._folder.parent}: {error.strerror}. Make room there."
            ) from None
        return digest.hexdigest()

    def _share(self, draft: Path, digest: str) -> None:
        """Swaps it for a hard link to another run's file, so each run's folder is still whole."""
        if draft.stat().st_size < _WORTH_SHARING:
            return
        for folder in self._neighbours:
            with contextlib.suppress(OSError):  # it has none, or is on another disk
                if filecmp.cmp(folder / digest, draft, shallow=False):
                    os.link(folder / digest, link := draft.with_suffix(".link"))
                    link.replace(draft)
                    return

    @functools.cached_property
    def _neighbours(self) -> list[Path]:
        latest = reversed(RunFolder.all()[-_MOST_NEIGHBOURS:])
        return [run.objects for run in latest if run.objects != self._folder]

    def pieces(self, digest: str, size: int, start: int = 0) -> Iterator[bytes]:
        """Each has `size` bytes but the last. Read from 0, that one comes only if all are sound."""
        found, data = hashlib.sha256(), _of_libraries.get(digest)
        try:
            with (self._folder / digest).open("rb") if data is None else io.BytesIO(data) as file:
                file.seek(start)
                while len(piece := file.read(size)) == size:
                    found.update(piece)
                    yield piece
            found.update(piece)
            if start or found.hexdigest() == digest:
                yield piece
                return
            (self._folder / digest).unlink()  # so that it is stored again
        except OSError:
            pass
        raise DamagedError(
            f"A file of the run's code in {self._folder} is damaged or gone. `remotetrial resume` "
            "restores it if the source is unchanged. `resume --retry-failed` takes today's code."
        )

    def take_from(self, other: Objects, digests: Iterable[str]) -> None:
        for digest in set(digests):
            if not (self._folder / digest).exists():
                if not other._is_sound(digest):
                    raise DamagedError(f"A file of the code in {other._folder} is damaged or gone.")
                with (other._folder / digest).open("rb") as file:
                    self.add_stream(file)

    def size(self, digest: str) -> int:
        """0 if it is not stored."""
        with contextlib.suppress(OSError):
            return (self._folder / digest).stat().st_size
        return 0

    def is_small(self, digest: str, size: int) -> bool:
        """Whether it is there, and under `size` bytes."""
        with contextlib.suppress(OSError):
            return (self._folder / digest).stat().st_size < size
        return False

    def is_whole(self, manifest: str) -> bool:
        """Reads each file of a snapshot, and removes those that are damaged."""
        try:
            members = set(self.members(manifest))
        except DamagedError:
            return False
        return not [digest for digest in members if not self._is_sound(digest)]

    def _is_sound(self, digest: str) -> bool:
        try:
            collections.deque(self.pieces(digest, 1 << 20), maxlen=0)
        except DamagedError:
            return False
        return True

    def manifest(self, version: str) -> str | None:
        """The one whose digest starts so."""
        return next((path.name for path in self._folder.glob(f"{version}*")), None)

    def members(self, manifest: str) -> list[str]:
        """The manifest itself, and each file that it names."""
        return [manifest, *self.files(manifest).values()]

    def files(self, manifest: str) -> dict[str, str]:
        """Each file's digest, by its path."""
        entries = json.loads(b"".join(self.pieces(manifest, 1 << 20)))
        return {path: content for path, kind, _, content in entries if kind == "file"}


def manifest_of(entries: Iterable[ManifestEntry]) -> bytes:
    return json.dumps(sorted(entries), separators=(",", ":")).encode()  # folders sort first


@functools.cache
def library_manifest(*, for_preload: bool) -> str:
    """What trials import. It is never stored, so a resumed run gets this version's."""
    entries: set[ManifestEntry] = set()
    for name, data in library_files(for_preload=for_preload).items():
        _of_libraries[digest := hashlib.sha256(data).hexdigest()] = data
        entries.add((name, "file", 0o644, digest))
        entries.update((str(up), "folder", 0o755, "") for up in PurePosixPath(name).parents[:-1])
    manifest = manifest_of(entries)
    _of_libraries[digest := hashlib.sha256(manifest).hexdigest()] = manifest
    return digest
