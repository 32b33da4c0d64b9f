"""Empty folders that a keeper passes from one trial to the next.

Making and removing a folder allocates and frees a disk block, which can cost as much as starting
a process. Renaming one does neither.
"""

from __future__ import annotations

import contextlib
import itertools
import os

from ..layout import make_folder


class Spares:
    def __init__(self) -> None:
        self._paths: list[str] = []
        self._numbers = itertools.count()

    def make(self, path: str) -> None:
        """Sees to it that the folder exists."""
        if self._paths and not os.access(path, os.F_OK):
            with contextlib.suppress(OSError):
                os.rename(self._paths[-1], path)
                self._paths.pop()
                return
        make_folder(path)

    def take(self, path: str, attempt: str) -> bool:
        """Takes the folder away if it is empty, and keeps it beside the attempt's files."""
        spare = f"{os.path.dirname(attempt)}/spare-{os.getpid()}-{next(self._numbers)}"
        with contextlib.suppress(OSError):
            if len(self._paths) < 2 and not os.listdir(path):
                os.rename(path, spare)
                self._paths.append(spare)
                return True
        return False

    def clear(self) -> None:
        while self._paths:
            with contextlib.suppress(OSError):
                os.rmdir(self._paths.pop())
