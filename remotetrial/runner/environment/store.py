"""Files by their SHA-256, so that nothing is sent twice, and the folders built from them."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
import zlib
from collections.abc import Mapping, Sequence

from ..children import Failure
from ..disk import cannot_write
from ..files import names
from ..layout import Layout, make_private, remove_tree

_LEFT = 3.0  # seconds without a write, after which a draft has no owner


class Store:
    """The objects on this machine's disk. Nothing is synced, so they are checked before use."""

    def __init__(self, layout: Layout, folder: str | None = None) -> None:
        self._layout = layout
        self.folder = folder or layout.objects
        self._host = f".{zlib.crc32(os.uname().nodename.encode()):x}-"  # `folder` may be shared
        self._suffix = self._host + os.urandom(6).hex()
        self._errors: dict[str, Failure] = {}

    def has(self, digest: str) -> bool:
        return os.access(f"{self.folder}/{digest}", os.F_OK)

    def missing(self, digests: list[str]) -> list[str]:
        """Reads each one, so run it in a child. It marks the sound ones as used, for `gc`."""
        return [digest for digest in digests if not self._is_sound(digest)]

    def _is_sound(self, digest: str) -> bool:
        import hashlib

        path, found = f"{self.folder}/{digest}", hashlib.sha256()
        with contextlib.suppress(OSError), open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                found.update(chunk)
            if found.hexdigest() == digest:
                return touch(path)
            os.unlink(path)
        return False

    def put(self, digest: str, offset: int, data: bytes, last: bool) -> None:
        """An object appears only when it is whole. `failure` tells why one did not."""
        path = f"{self.folder}/{digest}"
        if offset == 0:
            self._errors.pop(digest, None)
        elif digest in self._errors:
            return
        try:
            if offset == 0:
                make_private(self.folder)
            with open(path + self._suffix, "r+b" if offset else "wb") as file:
                file.seek(offset)
                file.write(data)
            if last:
                self._publish(path + self._suffix, path)
        except OSError as error:
            self._errors[digest] = cannot_write(self._layout, error)
            with contextlib.suppress(OSError):
                os.unlink(path + self._suffix)

    def _publish(self, draft: str, path: str) -> None:
        os.rename(draft, path)

    def partial(self, digests: list[str]) -> dict[str, int]:
        """The bytes that have come of these. It takes over drafts that were left here."""
        found, wanted = {}, set(digests)
        for name in names(self.folder):
            digest = name.partition(".")[0]
            if digest in wanted and self._host in name:
                with contextlib.suppress(OSError):
                    about = os.stat(draft := f"{self.folder}/{name}")
                    is_free = name.endswith(self._suffix) or time.time() - about.st_mtime > _LEFT
                    if is_free and digest not in found:
                        os.rename(draft, ours := f"{self.folder}/{digest}{self._suffix}")
                        found[digest] = os.stat(ours).st_size
        return found

    def failure(self, digests: Sequence[str]) -> Failure | None:
        return next((self._errors[each] for each in digests if each in self._errors), None)

    def take_failures(self) -> Failure | None:
        """One of the failures so far. They are then forgotten."""
        failure = next(iter(self._errors.values()), None)
        self._errors.clear()
        return failure

    def confirm(self, digests: list[str]) -> None:
        """Raises unless these, which were just put, read back as they should."""
        if failure := self.failure(digests):
            raise failure
        if self.missing(digests):
            raise Failure(f"files in {self.folder} vanish or change as they are stored", "missing")


def touch(path: str) -> bool:
    try:
        os.utime(path)
    except OSError:
        return False
    return True


def _copy(source: str, target: str) -> None:
    with open(source, "rb") as original, open(target, "wb") as copy:
        while chunk := original.read(1 << 20):
            copy.write(chunk)


def build(
    objects: str, manifest: str, target: str, origin: str | None = None, since_ns: float = math.inf
) -> None:
    """Makes the folder that a manifest describes, and publishes it by rename.

    One that exists is mended, apart from files that were changed after `since_ns`. `origin` is the
    folder that was copied, if it is on this machine. A link that leads out of it then leads to the
    same place from the copy.
    """
    with open(f"{objects}/{manifest}") as listing:
        entries = json.load(listing)
    if touch(target):
        for name, kind, mode, content in entries:
            path, source = os.path.join(target, name), f"{objects}/{content}"
            if not os.path.lexists(path):
                _make(target, name, kind, mode, source if kind == "file" else content, origin)
            elif kind == "file" and _is_damaged(path, source, since_ns):
                os.unlink(path)
                _make(target, name, kind, mode, source, origin)
        return
    draft = f"{target}.{os.urandom(6).hex()}"
    make_private(draft)
    try:
        for name, kind, mode, content in entries:  # a folder comes before what it holds
            source = f"{objects}/{content}" if kind == "file" else content
            _make(draft, name, kind, mode, source, origin)
        os.rename(draft, target)
    except OSError:
        remove_tree(draft)
        if not os.path.isdir(target):  # else another machine on this disk was quicker
            raise


def link_data(folder: str, data: Mapping[str, str]) -> None:
    """Makes each of `data`'s paths in a copy lead to where its files are on this machine."""
    for name, target in data.items():
        path, real = f"{folder}/{name}", f"{os.path.realpath(folder)}/{name}"
        is_inside = os.path.realpath(os.path.dirname(path)) == os.path.dirname(real)
        if not is_inside or (os.path.lexists(path) and not os.path.islink(path)):
            raise Failure(f"`data`: {name} is a part of the run's code. Start a new run")
        make_private(os.path.dirname(path))
        if not os.path.islink(path):
            os.symlink(target, path)


def _is_damaged(path: str, source: str, since_ns: float) -> bool:
    about = os.lstat(path)
    return about.st_mtime_ns <= since_ns and about.st_size != os.stat(source).st_size


def _make(root: str, name: str, kind: str, mode: int, source: str, origin: str | None) -> None:
    path = os.path.join(root, name)
    if kind == "link":
        beside = os.path.join(os.path.dirname(name), source)
        leads_out = origin and os.path.normpath(beside).split("/")[0] == ".."
        os.symlink(os.path.join(origin or "", beside) if leads_out else source, path)
        return
    if kind == "folder":
        os.mkdir(path)
    else:
        _copy(source, path)
    os.chmod(path, mode | 0o700 if kind == "folder" else mode)
