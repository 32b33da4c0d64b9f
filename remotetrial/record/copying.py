"""Copies a journal that a dispatcher on another host may be writing, to be read here.

SQLite's log is shared through memory, which does not work between hosts. Opening the journal itself
from here would fail, or would delete the log under its writer.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from ..errors import RunError

_HEADER = 32  # of the log. It changes whenever the log starts over.
_TRIES = 20


def copy_journal(journal: Path, folder: Path) -> Path:
    """While the log keeps its header, it holds each page that has changed in the journal."""
    log, copy = Path(f"{journal}-wal"), folder / journal.name
    try:
        for _ in range(_TRIES):
            for old in folder.iterdir():
                old.unlink()
            before = _header(log)
            shutil.copyfile(journal, copy)
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(log, f"{copy}-wal")
            if _header(log) == before:
                return copy
    except OSError as error:
        raise RunError(f"Cannot copy {journal} into {folder}: {error.strerror}.") from None
    raise RunError(f"{journal} changes too fast to be read here. Ask on its dispatcher's host.")


def _header(log: Path) -> bytes | None:
    os.listdir(log.parent)  # or NFS may remember that there was no log
    with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
        return file.read(_HEADER)
    return None
