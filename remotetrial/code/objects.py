"""What a run sends to machines, kept by SHA-256 in its folder so that `resume` has it too."""

from __future__ import annotations

import functools
import hashlib
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import BinaryIO, TypeAlias

from ..errors import RunError
from .library import library_files

ManifestEntry: TypeAlias = tuple[str, str, int, str]
"""One line of a manifest: a name, `file`, `folder` or `link`, a mode, and a digest or target."""


class Objects:
    """The files in a run's `objects` folder. Any thread may add to them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        return digest if (self._folder / digest).exists() else self.add_stream(io.BytesIO(data))

    def add_stream(self, source: BinaryIO) -> str:
        """Hashes what it stores, so a file that changes meanwhile cannot get the wrong name."""
        digest = hashlib.sha256()
        draft = self._folder / f"draft-{os.urandom(8).hex()}"
        try:
            self._folder.mkdir(exist_ok=True)
            with draft.open("wb") as copy:
                while chunk := source.read(1 << 20):
                    digest.update(chunk)
                    copy.write(chunk)
            draft.rename(self._folder / digest.hexdigest())
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise RunError(
                f"Cannot write in {self._folder.parent}: {error.strerror}. Make room there."
            ) from None
        return digest.hexdigest()

    def open(self, digest: str) -> BinaryIO:
        if (data := _library()[1].get(digest)) is not None:
            return io.BytesIO(data)
        try:
            return (self._folder / digest).open("rb")
        except OSError as error:
            raise RunError(
                f"Cannot read the run's copy of its code in {self._folder}: {error.strerror}. "
                "`resume --retry-failed` takes a new copy."
            ) from None

    def size(self, digest: str) -> int:
        with self.open(digest) as file:
            return file.seek(0, os.SEEK_END)

    def members(self, manifest: str) -> list[str]:
        """The manifest itself, and each file that it names."""
        return [manifest, *self.files(manifest).values()]

    def files(self, manifest: str) -> dict[str, str]:
        """Each file's digest, by its path."""
        with self.open(manifest) as file:
            return {path: content for path, kind, _, content in json.load(file) if kind == "file"}


def manifest_of(entries: Iterable[ManifestEntry]) -> bytes:
    return json.dumps(sorted(entries), separators=(",", ":")).encode()  # folders sort first


def library_manifest() -> str:
    """What trials import. It is never stored, so a resumed run gets this version's."""
    return _library()[0]


@functools.cache
def _library() -> tuple[str, dict[str, bytes]]:
    entries: set[ManifestEntry] = set()
    objects = {}
    for name, data in library_files().items():
        objects[digest := hashlib.sha256(data).hexdigest()] = data
        entries.add((name, "file", 0o644, digest))
        entries.update((str(up), "folder", 0o755, "") for up in PurePosixPath(name).parents[:-1])
    manifest = manifest_of(entries)
    objects[digest := hashlib.sha256(manifest).hexdigest()] = manifest
    return digest, objects
