"""Passes a trial's logs on as they grow."""

from __future__ import annotations

import os
import shutil
import sys

from ..record import RunFolder


class Follower:
    """Copies a trial's logs to our own streams as they grow.

    Logs pass through unchanged, as with `cat`. A retry's log follows its predecessor's.
    """

    def __init__(self, folder: RunFolder, trial: int, rank: int = 0) -> None:
        self._targets = {
            folder.stream(trial, "stdout", rank): sys.stdout.buffer,
            folder.stream(trial, "stderr", rank): sys.stderr.buffer,
        }
        self._offsets: dict[tuple[object, int], int] = {}  # by path and inode

    def copy(self) -> None:
        for path, target in self._targets.items():
            try:
                with path.open("rb") as log:
                    about = os.fstat(log.fileno())
                    offset = self._offsets.get(key := (path, about.st_ino), 0)
                    log.seek(offset if offset <= about.st_size else 0)  # or it was emptied
                    shutil.copyfileobj(log, target)
                    self._offsets[key] = log.tell()
            except FileNotFoundError:
                continue
            target.flush()
