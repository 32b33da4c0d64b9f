"""Files by their SHA-256, so that nothing is sent twice, and the folders built from them."""

from __future__ import annotations

import json
import os

from ..children import Failure, describe
from ..layout import Layout, remove_tree

# Nothing here is synced, so a power cut can leave a file empty. Such files are made again.
_EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"


class Store:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._folder = layout.objects
        self._suffix = "." + os.urandom(6).hex()
        self._errors: dict[str, str] = {}

    def create_run(self) -> None:
        """Makes the run's folder. `gc` removes no object that is newer than `created`."""
        try:
            os.makedirs(self._layout.work_dir, 0o700, exist_ok=True)
            os.makedirs(self._layout.run, 0o700, exist_ok=True)
            os.close(os.open(f"{self._layout.run}/created", os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError as error:
            raise self._cannot_write(error.strerror) from None

    def _cannot_write(self, cause: str | None) -> Failure:
        return Failure(
            f"cannot write in {self._layout.work_dir}: {cause}. "
            "Make room there, or set `work_dir` to another folder"
        )

    def missing(self, digests: list[str]) -> list[str]:
        """Also marks the others as used, which keeps `gc` away from them."""
        return [digest for digest in digests if not self._has(digest)]

    def _has(self, digest: str) -> bool:
        path = f"{self._folder}/{digest}"
        return touch(path) and (digest == _EMPTY or not _is_empty(path))

    def put(self, digest: str, offset: int, data: bytes, last: bool) -> None:
        """An object appears only when it is whole. `failure` tells why one did not."""
        path = f"{self._folder}/{digest}"
        if offset == 0:
            self._errors.pop(digest, None)
        elif digest in self._errors:
            return
        try:
            if offset == 0:
                os.makedirs(self._folder, 0o700, exist_ok=True)
            with open(path + self._suffix, "ab" if offset else "wb") as file:
                file.write(data)
            if last:
                os.rename(path + self._suffix, path)
        except OSError as error:
            self._errors[digest] = error.strerror or describe(error)
            if os.path.exists(path + self._suffix):
                os.unlink(path + self._suffix)

    def failure(self, digests: list[str]) -> Failure | None:
        causes = (self._errors[each] for each in digests if each in self._errors)
        return next(map(self._cannot_write, causes), None)


def touch(path: str) -> bool:
    try:
        os.utime(path)
    except OSError:
        return False
    return True


def _is_empty(path: str) -> bool:
    try:
        return os.lstat(path).st_size == 0
    except OSError:
        return False


def _copy(source: str, target: str) -> None:
    with open(source, "rb") as original, open(target, "wb") as copy:
        while chunk := original.read(1 << 20):
            copy.write(chunk)


def build(objects: str, manifest: str, target: str, origin: str | None = None) -> None:
    """Makes the folder that a manifest describes, and publishes it by rename.

    `origin` is the folder that was copied, if it is on this machine. A link that leads out of it
    then leads to the same place from the copy.
    """
    with open(f"{objects}/{manifest}") as listing:
        entries = json.load(listing)
    if touch(target):
        for name, kind, mode, content in entries:
            path = os.path.join(target, name)
            if kind == "file" and content != _EMPTY and _is_empty(path):
                os.chmod(path, 0o600)
                _copy(f"{objects}/{content}", path)
                os.chmod(path, mode)
        return
    draft = f"{target}.{os.urandom(6).hex()}"
    os.makedirs(draft)
    try:
        for name, kind, mode, content in entries:  # a folder comes before what it holds
            path = os.path.join(draft, name)
            if kind == "link":
                beside = os.path.join(os.path.dirname(name), content)
                leads_out = origin and os.path.normpath(beside).split("/")[0] == ".."
                os.symlink(os.path.join(origin or "", beside) if leads_out else content, path)
                continue
            if kind == "folder":
                os.mkdir(path)
            else:
                _copy(f"{objects}/{content}", path)
            os.chmod(path, mode | 0o700 if kind == "folder" else mode)
        os.rename(draft, target)
    except OSError:
        remove_tree(draft)
        if not os.path.isdir(target):  # else another machine on this disk was quicker
            raise
