"""The code folder as it is now: a manifest, with each file stored once."""

from __future__ import annotations

import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import attrs

from .. import system
from ..errors import ConfigError
from ..record.folder import JOURNAL, OWN_NAMES
from .ignore import Ignore
from .left_out import data_notice
from .objects import ManifestEntry, Objects, manifest_of

LARGE = 100 << 20  # from here on the largest files are named
MOST_BYTES = 4 << 30
MOST_FILES = 200_000
_NEVER = (".git", "__pycache__")
_MOST_KEPT_BACK = 500
_SETTLED = 2.0  # a younger file may change again without a new timestamp


@attrs.frozen
class Snapshot:
    """A code folder at one moment.

    `kept_back` maps ignored paths to the ignore file that names them.
    """

    manifest: str
    kept_back: Mapping[str, str] = attrs.field(factory=dict, eq=False)
    taken: float = attrs.field(default=0.0, eq=False)

    @property
    def version(self) -> str:
        return self.manifest[:12]


class Scanner:
    """Takes snapshots of one folder. After the first, it reads only the files that changed."""

    def __init__(
        self,
        root: Path,
        ignore_files: Sequence[str],
        objects: Objects,
        notify: Callable[[str], None],
        *,
        skips_dot_files: bool = False,
        data: Collection[str] = (),
        setup: str | None = None,
    ) -> None:
        self._setup = setup  # it may link to what is not copied
        self._data = data  # paths that reach machines in another way
        self._above_data = {str(up) for each in data for up in PurePosixPath(each).parents}
        self._skips_dot_files = skips_dot_files  # at the top
        self._root = root
        self._ignore_files = ignore_files
        self._objects = objects
        self._notify = notify
        self._digests: dict[str, tuple[tuple[int, ...], int, str]] = {}  # with marks and modes
        self._latest: Snapshot | None = None
        self._watched: list[tuple[str, tuple[int, ...]]] = []
        self._lock = threading.Lock()

    def scan(self) -> Snapshot:
        if not self._root.is_dir():
            raise ConfigError(f"`code`: {self._root} is not a folder. Name the folder to copy.")
        kept_back: dict[str, str] = {}
        with self._lock:
            if self._latest and all(_mark_of(path) == mark for path, mark in self._watched):
                return self._latest
            began, ignore = time.time(), Ignore(self._root, self._ignore_files)
            try:
                found = []
                for each in self._walk("", ignore, kept_back):
                    found.append(each)
                    if len(found) > MOST_FILES:
                        raise ConfigError(self._too_much(f"over {MOST_FILES:,} files", found))
                self._check_size(found)
                entries = [entry for each in found if (entry := self._entry(*each))]
            except OSError as error:
                raise ConfigError(
                    f"`code`: cannot read {error.filename}: {error.strerror}. {self._how_to_skip()}"
                ) from None
            if notice := data_notice(self._root, kept_back, self._ignore_files, self._setup):
                self._notify(notice)
            snapshot = Snapshot(self._objects.add(manifest_of(entries)), kept_back, time.time())
            self._watch(snapshot, found, ignore, began)
            return snapshot

    def _watch(
        self,
        snapshot: Snapshot,
        found: list[tuple[str, os.stat_result]],
        ignore: Ignore,
        began: float,
    ) -> None:
        """While none of these changes, the snapshot stands. A new name changes its folder."""
        others = (f"{self._root}/", *map(os.path.realpath, ignore.files))
        self._watched = [(f"{self._root}/{path}", _mark(about)) for path, about in found]
        self._watched += [(path, _mark_of(path)) for path in others]
        newest = max(mark[-1] for _, mark in self._watched) / 1e9
        self._latest = snapshot if began - newest > _SETTLED else None

    def _walk(
        self, base: str, ignore: Ignore, kept_back: dict[str, str], of_folder: str | None = None
    ) -> Iterator[tuple[str, os.stat_result]]:
        names = set(os.listdir(self._root / base))
        if {JOURNAL, "inbox"} <= names:  # a run's folder, which changes all the time
            if base:
                return
            names = {n for n in names.difference(OWN_NAMES) if not n.startswith(JOURNAL)}
        if base:
            yield base[:-1], os.stat(self._root / base)
        ignore.enter(base, names)
        if self._skips_dot_files and not base:
            names = {name for name in names if not name.startswith(".")}
        for name in sorted(names.difference(_NEVER)):
            if (path := base + name) in self._data:
                continue
            try:
                about = os.lstat(self._root / path)
            except FileNotFoundError:
                continue
            is_folder = stat.S_ISDIR(about.st_mode)
            holds_data = path in self._above_data
            if stat.S_ISLNK(about.st_mode) and holds_data:
                continue  # a folder takes its place in the copy
            culprit = ignore.culprit(path + "/" * is_folder, of_folder)
            if is_folder and (not culprit or holds_data or ignore.reaches_into(path + "/")):
                yield from self._walk(path + "/", ignore, kept_back, culprit)
            elif not culprit:
                yield path, about
            elif len(kept_back) < _MOST_KEPT_BACK:
                kept_back[path] = culprit

    def _entry(self, path: str, about: os.stat_result) -> ManifestEntry | None:
        if stat.S_ISDIR(about.st_mode):
            return path, "folder", system.permissions(self._root / path, about), ""
        if stat.S_ISLNK(about.st_mode):
            return path, "link", 0, self._link_target(path)
        if not stat.S_ISREG(about.st_mode):
            return None
        mark = _mark(about)
        known, mode, digest = self._digests.get(path, ((), 0, ""))
        if known != mark:
            try:
                mode = system.permissions(self._root / path, about)
                with (self._root / path).open("rb") as file:
                    small = about.st_size < 1 << 20
                    objects = self._objects
                    digest = objects.add(file.read()) if small else objects.add_stream(file)
            except FileNotFoundError:
                return None
            if time.time() - mark[-1] / 1e9 > _SETTLED:
                self._digests[path] = mark, mode, digest
        return path, "file", mode, digest

    def _link_target(self, path: str) -> str:
        """A link into the folder by its full path must point into the copy."""
        target = os.readlink(self._root / path).removeprefix("\\\\?\\")  # as Windows stores it
        if os.path.isabs(target) and Path(target).is_relative_to(self._root):
            target = os.path.relpath(target, (self._root / path).parent)
        return target.replace(os.sep, "/")

    def _check_size(self, found: list[tuple[str, os.stat_result]]) -> None:
        total = sum(about.st_size for _, about in found if stat.S_ISREG(about.st_mode))
        if total > MOST_BYTES:
            amount = f"{_megabytes(total)}, over the limit of {_megabytes(MOST_BYTES)}"
            raise ConfigError(self._too_much(amount, found))
        if total > LARGE:
            self._notify(self._too_much(_megabytes(total), found))

    def _too_much(self, amount: str, found: list[tuple[str, os.stat_result]]) -> str:
        largest = sorted(found, key=lambda each: -each[1].st_size)[:5]
        names = ", ".join(f"{path} ({_megabytes(about.st_size)})" for path, about in largest)
        return f"The code in {self._root} is {amount}. Largest: {names}. {self._how_to_skip()}"

    def _how_to_skip(self) -> str:
        name = self._ignore_files[-1] if self._ignore_files else "a file named by `ignore_files`"
        return (
            f"Name what trials only read under `data`, list what they do not need in {name}, or "
            "use `cwd` for a folder that is there."
        )


def _mark(about: os.stat_result) -> tuple[int, ...]:
    """It ends with the time of the last change. On Windows `st_ctime` is that of creation."""
    times = about.st_mtime_ns, about.st_ctime_ns
    return about.st_ino, about.st_size, *times, max(times)


def _mark_of(path: str) -> tuple[int, ...]:
    try:
        return _mark(os.lstat(path))
    except OSError:
        return (0,)


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):,.0f} MB"
