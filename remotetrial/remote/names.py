"""Where a machine's files land on this disk, which may hold fewer names than the machine's."""

from __future__ import annotations

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Callable
from pathlib import Path

from .. import system
from ..errors import MachineError

_LONGEST_STEM, _LONGEST_SUFFIX = 100, 20


class LocalNames:
    """Gives each of a machine's files a path of its own below `target`.

    A name that this system forbids gets a safe one with a mark, as in `12_30~4f9a1c.pt`. So does
    one that this disk takes for another file's, as with `Model.pt` beside `model.pt`. The mark
    comes from the name, so a second fetch finds the same path. `tell` hears of the first such file.
    """

    def __init__(self, target: Path, tell: Callable[[str], None] | None = None) -> None:
        self._target = target
        self._tell = tell
        self._owners: dict[str, str] = {}  # the machine's name for each path that was given out
        self._listings: dict[Path, set[str]] = {}

    def path(self, name: str) -> Path:
        """Raises `MachineError` for one that would lead outside `target`."""
        path, parts = self._target, _parts(name)
        for part in parts:
            path = self._child(path, part)
        if self._target.resolve() not in path.resolve().parents:
            raise MachineError(f"it named a file outside the trial's output folder: {name!r}")
        if self._tell and (kept := path.relative_to(self._target)).parts != tuple(parts):
            self._tell(f"{name!r} is kept as {kept}, since this disk cannot hold it by that name.")
            self._tell = None
        return path

    def exists(self, name: str) -> bool:
        """Whether something lies below `target` under that very name. It gives out no path.

        Windows would take some names for a device or a network share, so those are not looked up.
        """
        parts = _parts(name)
        is_legal = all(system.legal_name(part) == part for part in parts)
        return bool(parts) and is_legal and os.path.lexists(self._target.joinpath(*parts))

    def _child(self, folder: Path, name: str) -> Path:
        local = name if system.legal_name(name) == name else _marked(name)
        while not self._claim(folder / local, name):
            local = _marked(local)
        return folder / local

    def _claim(self, path: Path, name: str) -> bool:
        key = os.path.normcase(path)
        if key not in self._owners and not self._is_alias(path):
            self._owners[key] = name
        return self._owners.get(key) == name

    def _is_alias(self, path: Path) -> bool:
        """Whether it would open a file of another name: in another case, or as `LONGNA~1`."""
        if not os.path.lexists(path) or path.name in self._listings.get(path.parent, ()):
            return False
        with contextlib.suppress(OSError):
            self._listings[path.parent] = set(os.listdir(path.parent))
        return path.name not in self._listings.get(path.parent, [path.name])


def _parts(name: str) -> list[str]:
    """Empty for a name that is not a plain relative path."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return [] if name.startswith("/") or "\0" in name or ".." in parts else parts


def _marked(name: str) -> str:
    mark = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
    stem, suffix = posixpath.splitext(system.legal_name(name))
    return system.legal_name(f"{stem[:_LONGEST_STEM]}~{mark}{suffix[:_LONGEST_SUFFIX]}")
