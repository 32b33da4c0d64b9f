"""Folders that trials only read, kept between runs. They hold `data`, and uv and wheels too.

Each version of a folder is a tree of hard links into one store, so a run keeps the version that it
began with, and a new version costs only the files that differ.
"""

from __future__ import annotations

import contextlib
import json
import os

from .. import files
from ..children import Failure
from ..layout import Layout, make_private
from ..wire import LEAST_FREE
from . import kept
from .store import Store

_SEALED = 0o555
_MOST_ASKED = 100_000  # digests in one answer


class DataStore(Store):
    """A file is read once, and then sealed: made read-only, and given a time in whole seconds.

    A write would leave a fraction of a second, so a sealed file need not be read again.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, f"{layout.kept}/files")

    def _is_sound(self, digest: str) -> bool:
        path = f"{self.folder}/{digest}"
        with contextlib.suppress(OSError):
            about = os.stat(path)
            if about.st_mode & 0o777 == _SEALED and not about.st_mtime_ns % 10**9:
                return True
            if super()._is_sound(digest):
                os.utime(path, (int(about.st_mtime),) * 2)
                _set_mode(path, _SEALED)
                return True
        return False

    def _publish(self, draft: str, path: str) -> None:
        """Trees may link to one that another run has sent meanwhile."""
        if os.path.exists(path):
            os.unlink(draft)
        else:
            os.rename(draft, path)


def plant(layout: Layout, store: Store, manifest: str) -> list[str]:
    """Makes or mends a manifest's tree, or else gives digests that must be sent first."""
    root = kept.use(layout, "data", manifest)
    if store.missing([manifest]):
        return _to_send(store, {manifest: 0})
    with open(f"{store.folder}/{manifest}") as file:
        folders, entries = json.load(file)
    lacking = [each for each in entries if not _is_intact(f"{root}/{each[0]}", each[1])]
    missing = {}
    for _, size, digest in lacking:
        source = f"{store.folder}/{digest}"
        if digest not in missing and (store.missing([digest]) or os.stat(source).st_size != size):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(source)  # torn by a power cut
            missing[digest] = size
    if missing:
        return _to_send(store, missing)
    paths = [root, *(f"{root}/{name}" for name in folders)]
    if lacking or not all(map(os.path.isdir, paths)):
        for path in paths:
            make_private(path)
            _set_mode(path, 0o700)
        for name, _, digest in lacking:
            _link(f"{store.folder}/{digest}", f"{root}/{name}")
    for path in paths:  # or what one run's trials put there would reach the next run's
        _set_mode(path, _SEALED)
    return []


def _to_send(store: Store, sizes: dict[str, int]) -> list[str]:
    make_private(store.folder)
    needed = sum(sizes.values()) - sum(store.partial(list(sizes)).values())
    if needed > (free := files.free_bytes(store.folder)) - LEAST_FREE > 0:
        raise Failure(
            f"{needed >> 20:,} MB must be sent, and its `work_dir` has {free >> 20:,} MB free. "
            "Make room there (`remotetrial gc` may help), or set `work_dir` to another folder"
        )
    return list(sizes)[:_MOST_ASKED]


def _set_mode(path: str, mode: int) -> None:
    with contextlib.suppress(OSError):  # some network disks have no modes
        os.chmod(path, mode)


def _is_intact(path: str, size: int) -> bool:
    try:
        about = os.stat(path)
    except OSError:
        return False
    return about.st_size == size and not about.st_mtime_ns % 10**9


def _link(source: str, path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if os.path.exists(path) and os.path.samefile(source, path):
            return  # another machine on this disk was quicker
        os.unlink(path)
    with contextlib.suppress(FileExistsError):
        try:
            os.link(source, path)
        except OSError:  # the disk has no hard links, or the file has all that it may have
            os.symlink(source, path)
