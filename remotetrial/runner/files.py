"""Requests about what lies in `work_dir`: trials' outputs, and what `gc` may remove."""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import os
import stat
from collections.abc import Iterator

from .children import Failure
from .layout import Layout, remove_tree
from .wire import CHUNK, UNKNOWN_ROOM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import ListFiles, Listing, Survey, Version

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)  # as for a link that leads nowhere


def outputs(layout: Layout, request: ListFiles) -> Listing:
    found = listing(folder := outputs_at(layout, request["trial"]))
    if given := read_given(folder):  # a job is at work there, or was when its keeper died
        written = {
            name for name, about in tree(folder) if not is_given(name, about, given["marks"])
        }
        found = [each for each in found if each[0] in written]
    if "key" in request and not os.path.exists(layout.attempt(request["key"]) + ".state"):
        raise Failure(f"its files in {layout.work_dir} were removed")
    return found


def outputs_at(layout: Layout, trial: int) -> str:
    """During a job's `setup`, its earlier outputs are set aside."""
    folder = layout.output(trial)
    is_aside = os.path.isdir(folder + ".aside") and not os.path.exists(folder + ".given")
    return folder + ".aside" * is_aside


def read_given(folder: str) -> dict[str, Any] | None:
    """See `job_folder`."""
    try:
        with open(folder + ".given") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return None
    except ValueError:  # torn by a power cut, so all counts as output
        return {"owner": None, "marks": {}}


def tree(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in entries(folder, skip=""):
        with contextlib.suppress(OSError):
            yield entry.path[len(folder) + 1 :], entry.stat(follow_symlinks=False)


def mark(about: os.stat_result) -> list[int]:
    """It changes when a file does. A folder's is empty."""
    return [] if stat.S_ISDIR(about.st_mode) else [*version_of(about), about.st_ctime_ns]


def is_given(name: str, about: os.stat_result, marks: dict[str, list[int]]) -> bool:
    return marks.get(name) == mark(about) or "__pycache__" in name.split("/")


def listing(folder: str) -> Listing:
    """The name, mode and version of each file below `folder`. A link to a file counts as that file.

    What may hide further files is listed too: see `Listing`.
    """
    found: Listing = []
    root = os.path.realpath(folder) + os.sep

    def note(path: str, mode: int, version: Version) -> None:
        found.append((os.path.relpath(path, folder), mode, version))

    def note_failure(error: OSError) -> None:
        if error.errno not in _NOT_THERE:
            note(error.filename, 0, [])

    for parent, folders, inside in os.walk(folder, onerror=note_failure):
        for path in (os.path.join(parent, name) for name in sorted(inside)):
            try:
                about = os.stat(path)
            except OSError as error:
                note_failure(error)
                continue
            if stat.S_ISREG(about.st_mode):
                note(path, about.st_mode, version_of(about))
        for path in (os.path.join(parent, name) for name in sorted(folders)):
            if os.path.islink(path) and not (os.path.realpath(path) + os.sep).startswith(root):
                note(path, stat.S_IFLNK, [])
    return found


def read(path: str, offset: int, count: int = CHUNK) -> bytes:
    # A dispatcher on Windows reads its artifacts with this too.
    fd = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    try:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, count)
    finally:
        os.close(fd)


def read_version(path: str, offset: int, version: Version, size: int = CHUNK) -> bytes:
    """A piece of the file as `listing` saw it. It may have grown since, as a log does."""
    data, now = read(path, offset, size), version_of(os.stat(path))
    if now != version and (now[1] != version[1] or now[0] <= version[0]):
        raise Failure("it changed while it was being copied", "changed")
    return data[: version[0] - offset]


def version_of(about: os.stat_result) -> Version:
    return [about.st_size, about.st_ino, about.st_mtime_ns]


def free_bytes(folder: str) -> int:
    about = os.statvfs(folder)
    # Some network file systems report no size at all.
    return about.f_bavail * about.f_frsize if about.f_blocks else UNKNOWN_ROOM


def first_change(folder: str, since_ns: int, limit: int = 20_000) -> str | None:
    """A file that was written below `folder`, among the first `limit` names."""
    for count, entry in enumerate(entries(folder, skip="__pycache__")):
        if count == limit:
            break
        with contextlib.suppress(OSError):
            if entry.is_file(follow_symlinks=False) and entry.stat().st_mtime_ns > since_ns:
                return os.path.relpath(entry.path, folder)
    return None


def likely_metric_files(folder: str) -> list[str]:
    """A few files in a trial's output folder that may hold its metrics."""
    found = []
    for entry in itertools.islice(entries(folder, skip=""), 2000):
        if entry.name.endswith((".json", ".jsonl", ".csv", ".tsv")) or "tfevents" in entry.name:
            found.append(os.path.relpath(entry.path, folder))
    return sorted(found)[:50]


def survey(layout: Layout) -> Survey:
    """For each run with files here: its bytes, and how many of them are trials' outputs."""
    return {
        run: {
            "bytes": _size(f"{layout.runs}/{run}"),
            "outputs": _size(f"{layout.runs}/{run}/trials") + _written(f"{layout.runs}/{run}"),
            "kept": kept_size(layout, run),
        }
        for run in names(layout.runs)
    }


def kept_size(layout: Layout, run: str) -> int:
    """The bytes of the data and virtual environments that a run uses."""
    keys = names(f"{layout.kept}/users/{run}")
    return sum(_size(f"{layout.kept}/{kind}/{key}") for key in keys for kind in ("data", "venvs"))


def collect(layout: Layout, whole: list[str], partly: list[str], kept: bool = False) -> int:
    """Removes the runs `whole`, all but the outputs of `partly`, and unused objects.

    With `kept`, also the data, virtual environments and images that no other run uses.
    Returns the bytes freed. A run marks the objects it uses, so none that is older than every
    other run on this disk can be in use.
    """
    doomed = []
    oldest = float("inf")
    for run in names(layout.runs):
        folder = f"{layout.runs}/{run}"
        if run in whole:
            doomed.append(folder)
        elif run in partly:
            for copy, since in _copies(folder):
                if not _size(copy, since):
                    doomed += [copy, f"{copy}.ready"]
        else:
            try:
                oldest = min(oldest, os.stat(f"{folder}/created").st_mtime)
            except OSError:
                oldest = 0
    for store in (layout.objects, layout.libraries):
        for path in (f"{store}/{name}" for name in names(store)):
            with contextlib.suppress(FileNotFoundError):
                if os.lstat(path).st_mtime < oldest:
                    doomed.append(path)
    if kept:
        from .environment.kept import discard_unused

        doomed += discard_unused(layout, whole + partly)
    return sum(map(_remove, doomed))


def _remove(path: str) -> int:
    """Here and below, another machine on the same disk may have removed a file first."""
    if os.path.isdir(path) and not os.path.islink(path):
        size = _unshared(path)
        remove_tree(path)
        return size - _unshared(path)
    try:
        about = os.lstat(path)
        os.unlink(path)
    except FileNotFoundError:
        return 0
    return about.st_size * (about.st_nlink == 1)


def _unshared(folder: str) -> int:
    """The bytes of its files that have no hard link elsewhere."""
    total = 0
    links: dict[int, int] = {}
    for _, about in tree(folder):
        if not stat.S_ISDIR(about.st_mode):
            links[about.st_ino] = seen = links.get(about.st_ino, 0) + 1
            total += max(about.st_size, 1) * (seen == about.st_nlink)
    return total


def _copies(run: str) -> Iterator[tuple[str, int]]:
    """Each copy of the code, with the time after which a change in it was a trial's."""
    for name in names(f"{run}/code"):
        if name.endswith(".ready"):
            marker = f"{run}/code/{name}"
            with contextlib.suppress(FileNotFoundError):
                yield marker[: -len(".ready")], os.stat(marker).st_mtime_ns


def remove_unused_copies(first: str) -> None:
    """Those copies of one environment, named `first` and so on, into which no trial wrote."""
    folder, name = os.path.split(first)
    for copy in (f"{folder}/{each}" for each in names(folder) if each.startswith(name)):
        with contextlib.suppress(OSError):
            marker = copy + ".ready"
            was_used = os.path.exists(marker)
            if os.path.isdir(copy) and not (was_used and _size(copy, os.stat(marker).st_mtime_ns)):
                remove_tree(copy)
                os.unlink(marker)


def _written(run: str) -> int:
    return sum(_size(copy, since) for copy, since in _copies(run))


def _size(folder: str, since_ns: int = -1) -> int:
    total = 0
    for entry in entries(folder, skip="__pycache__" if since_ns >= 0 else ""):
        with contextlib.suppress(OSError):
            about = entry.stat(follow_symlinks=False)
            # Not the modification time, which `cp -p`, `mv` and `tar` carry over.
            if not stat.S_ISDIR(about.st_mode) and about.st_ctime_ns > since_ns:
                total += max(about.st_size, 1)  # an empty file is still someone's output
    return total


def entries(folder: str, skip: str) -> Iterator[os.DirEntry[str]]:
    """All that is below `folder`, the nearest first. Folders named `skip` are not entered."""
    queue = [folder]
    for parent in queue:
        with contextlib.suppress(OSError), os.scandir(parent) as listed:
            for entry in listed:
                if entry.is_dir(follow_symlinks=False) and entry.name != skip:
                    queue.append(entry.path)
                yield entry


def names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
