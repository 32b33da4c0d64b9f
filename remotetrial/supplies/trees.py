"""Files that are sent from where they lie, and never stored with a run."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import attrs
import msgspec

from ..errors import ConfigError
from ..record.folder import runs_home
from ..remote.progress import Progress

MOST_FILES = 2_000_000
_SETTLED = 2 * 10**9  # a younger file may change again without a new timestamp
_SLICE = 0.2  # seconds of work in a thread, which Ctrl-C has to wait for

Mark: TypeAlias = tuple[int, int, int]  # a file's size, time of writing, and time of any change
_Digests: TypeAlias = dict[str, tuple[Mark, str]]


def cache_home() -> Path:
    return runs_home().parent / "cache"


@attrs.define
class Tree:
    """Files by their names in the tree. It reads them only when asked for its `manifest`."""

    label: str  # what it is to its user
    files: dict[str, tuple[str, Mark]] = attrs.Factory(dict)  # with each one's path here
    folders: list[str] = attrs.Factory(list)
    inner: str = ""  # for a single file, its name after a slash
    _manifest: tuple[str, bytes] | None = None
    _by_digest: dict[str, tuple[str, Mark]] = attrs.Factory(dict)
    _lock: asyncio.Lock = attrs.Factory(asyncio.Lock)

    @classmethod
    def of(cls, label: str, paths: Mapping[str, Path]) -> Tree:
        with _reading(label):
            return cls(label, {name: (str(p), _mark(p.stat())) for name, p in paths.items()})

    @classmethod
    async def scan(cls, source: Path) -> Tree:
        """A folder, or a file as a tree of one. Links count as what they lead to."""
        if not source.is_dir():
            return attrs.evolve(cls.of(str(source), {source.name: source}), inner=f"/{source.name}")
        tree = cls(str(source))
        with _reading(tree.label):
            await _in_slices(tree._walk(str(source), "", ()), lambda _: None)
        return tree

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[int]:
        if (real := os.path.realpath(folder)) in above:
            raise ConfigError(f"`data`: the link {folder} leads to a folder that holds it.")
        for entry in sorted(os.scandir(folder), key=lambda each: each.name):
            about, name = entry.stat(), prefix + entry.name
            if stat.S_ISDIR(about.st_mode):
                self.folders.append(name)
                yield from self._walk(entry.path, name + "/", (*above, real))
            elif stat.S_ISREG(about.st_mode):
                self.files[name] = entry.path, _mark(about)
            if len(self.files) > MOST_FILES:
                raise ConfigError(
                    f"`data`: {self.label} has over {MOST_FILES:,} files. Pack them into shards, "
                    "or put them on the machines yourself."
                )
            yield 0

    @property
    def version(self) -> str:
        """It changes with any file's name, size or time of writing."""
        marks = [(name, mark[:2]) for name, (_, mark) in self.files.items()]
        return hashlib.sha256(json.dumps(marks).encode()).hexdigest()[:16]

    async def manifest(self, tell: Callable[[str], None]) -> str:
        """Its digest. Only the files that changed since the last time are read."""
        async with self._lock:
            if self._manifest is None:
                digests = await self._digests(tell)
                entries = [(n, mark[0], digests[n][1]) for n, (_, mark) in self.files.items()]
                self._by_digest = {digests[name][1]: each for name, each in self.files.items()}
                data = json.dumps([self.folders, entries], separators=(",", ":")).encode()
                self._manifest = hashlib.sha256(data).hexdigest(), data
            return self._manifest[0]

    async def _digests(self, tell: Callable[[str], None]) -> _Digests:
        path = cache_home() / "digests" / hashlib.sha256(os.fsencode(self.label)).hexdigest()
        cached: _Digests = {}
        with contextlib.suppress(OSError, ValueError):
            cached = msgspec.convert(json.loads(path.read_bytes()), _Digests)
        known = {n: cached[n] for n, (_, m) in self.files.items() if cached.get(n, [0])[0] == m}
        unread, began = [name for name in self.files if name not in known], time.time_ns()

        def read() -> Iterator[int]:
            for name in unread:
                found = hashlib.sha256()
                for piece in self._read(*self.files[name], 1 << 20, 0):
                    found.update(piece)
                    yield len(piece)
                known[name] = self.files[name][1], found.hexdigest()

        if unread:
            total = sum(self.files[name][1][0] for name in unread)
            try:
                await _in_slices(read(), Progress(f"reading {self.label}", total, tell).add)
            finally:
                settled = {n: it for n, it in known.copy().items() if began - it[0][2] > _SETTLED}
                with contextlib.suppress(OSError):  # the next run then reads them again
                    path.parent.mkdir(0o700, parents=True, exist_ok=True)
                    path.write_text(json.dumps(settled), encoding="ascii")
        return known

    def size(self, digest: str) -> int:
        assert self._manifest
        is_manifest = digest == self._manifest[0]
        return len(self._manifest[1]) if is_manifest else self._by_digest[digest][1][0]

    def pieces(self, digest: str, size: int, start: int = 0) -> Iterator[bytes]:
        assert self._manifest
        if digest != self._manifest[0]:
            return self._read(*self._by_digest[digest], size, start)
        data = self._manifest[1]
        return (data[at : at + size] for at in range(start, len(data) + 1, size))

    def _read(self, path: str, mark: Mark, size: int, start: int) -> Iterator[bytes]:
        with _reading(self.label), open(path, "rb") as file:
            file.seek(start)
            while len(piece := file.read(size)) == size:
                yield piece
            if _mark(os.stat(path))[:2] != mark[:2]:
                raise ConfigError(
                    f"{path} has changed since this run first saw it, and its machines must all "
                    "get the same files. `remotetrial resume` takes them as they are now."
                )
            yield piece


def _mark(about: os.stat_result) -> Mark:
    return about.st_size, about.st_mtime_ns, about.st_ctime_ns


@contextlib.contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_dangling = error.filename and os.path.islink(error.filename)
        cause = "it is a link that leads nowhere" if is_dangling else error.strerror
        raise ConfigError(f"Cannot read {error.filename or label}: {cause}.") from None


async def _in_slices(steps: Iterator[int], count: Callable[[int], None]) -> None:
    """Runs slow work in a thread, in such a way that it can be cancelled."""

    def work() -> int | None:
        total, until = 0, time.monotonic() + _SLICE
        for amount in steps:
            total += amount
            if time.monotonic() > until:
                return total
        return None

    while (amount := await asyncio.to_thread(work)) is not None:
        count(amount)
