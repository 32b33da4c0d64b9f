"""What a machine keeps between runs, and which runs use it: data, virtual environments, images."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator

from ..files import names
from ..layout import Layout, make_private

_KINDS = "data", "venvs", "images"
_KEY = 64  # characters at the start of a name that say what it is, or belongs to


def use(layout: Layout, kind: str, key: str) -> str:
    """Notes that this run needs it, before anything looks at it. Gives its path."""
    make_private(layout.run)
    make_private(notes := f"{layout.kept}/users/{os.path.basename(layout.run)}")
    os.close(os.open(f"{notes}/{key}", os.O_WRONLY | os.O_CREAT, 0o600))
    make_private(f"{layout.kept}/{kind}")
    return f"{layout.kept}/{kind}/{key}"


@contextlib.contextmanager
def turn(path: str) -> Iterator[None]:
    """Saves two runs from doing the same work. Some disks cannot lock, so nothing relies on it."""
    with open(f"{path}.lock", "a") as file:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def discard_unused(layout: Layout, ended: list[str]) -> list[str]:
    """Moves aside what only `ended` or removed runs have used. Gives the paths to remove.

    A run may start meanwhile, so what is in use by the end is put back.
    """
    doomed = {
        path: f"{os.path.dirname(path)}/gone-{os.urandom(8).hex()}"
        for path in _unused(layout, ended)
    }
    for path, aside in doomed.items():
        with contextlib.suppress(OSError):
            os.rename(path, aside)
    used = _used(layout, ended, doomed)
    for path, aside in doomed.items():
        if os.path.basename(path)[:_KEY] in used and not os.path.lexists(path):
            with contextlib.suppress(OSError):
                os.rename(aside, path)
    return list(doomed.values())


def _used(layout: Layout, ended: list[str], moved: dict[str, str]) -> set[str]:
    root, used = layout.kept, set()
    for run in names(f"{root}/users"):
        if run not in ended and os.path.isdir(f"{layout.runs}/{run}"):
            used.update([run, *names(f"{root}/users/{run}")])
    for path in [f"{root}/files/{each}" for each in used]:
        place = path if os.path.exists(path) else moved.get(path, path)
        with contextlib.suppress(OSError, ValueError), open(place) as manifest:
            used.update(digest for *_, digest in json.load(manifest)[1])
    if any(name[:_KEY] in used for name in names(f"{root}/venvs")):
        used.add("uv")  # its downloads, and the Pythons that it fetched
    return used


def _unused(layout: Layout, ended: list[str]) -> Iterator[str]:
    root, used = layout.kept, _used(layout, ended, {})
    for folder in (f"{root}/{kind}" for kind in (*_KINDS, "files", "users")):
        yield from (f"{folder}/{name}" for name in names(folder) if name[:_KEY] not in used)
    others = (name for name in names(root) if name == "uv" or name.startswith("gone-"))
    yield from (f"{root}/{name}" for name in others if name not in used)
