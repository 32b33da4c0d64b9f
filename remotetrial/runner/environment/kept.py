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


def unused(layout: Layout, ended: list[str]) -> Iterator[str]:
    """The paths that only `ended` or removed runs have used."""
    root, used = layout.kept, set()
    for run in names(f"{root}/users"):
        if run in ended or not os.path.isdir(f"{layout.runs}/{run}"):
            yield f"{root}/users/{run}"
        else:
            used.update(names(f"{root}/users/{run}"))
    if not any(name[:_KEY] in used for name in names(f"{root}/venvs")):
        yield f"{root}/uv"  # its downloads, and the Pythons that it fetched
    for manifest in used.copy():
        with contextlib.suppress(OSError, ValueError), open(f"{root}/files/{manifest}") as file:
            used.update(digest for *_, digest in json.load(file)[1])
    for kind in (*_KINDS, "files"):
        yield from (f"{root}/{kind}/{n}" for n in names(f"{root}/{kind}") if n[:_KEY] not in used)
