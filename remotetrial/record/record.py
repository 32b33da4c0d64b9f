"""Making a run's folder, and opening it as its only writer."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from pathlib import Path

from ..errors import ConfigError, RunError
from . import inbox
from .folder import RunFolder, listed_run, new_run_id
from .journal import Journal, writing
from .lock import BEAT
from .meta import Meta
from .reader import Reader


def create_run(path: str | os.PathLike[str] | None, meta: Meta) -> RunFolder:
    """Makes an empty run. It replaces one that never had a trial."""
    is_empty = False
    if path is not None and (old := RunFolder(Path(path).expanduser())).journal.is_file():
        with Reader(old) as reader:
            old_id = reader.meta.id
            is_empty = not (reader.next_number() or reader.meta.slurm_jobs or reader.reserve_ends())
        if is_empty:
            with old.locked():
                old.discard(old_id)
    meta.id, meta.created, meta.state = meta.id or new_run_id(), time.time(), "running"
    meta.started_in = meta.started_in or os.getcwd()
    folder = RunFolder.create(meta.id, path, was_ours=is_empty)
    Journal.create(folder, meta)
    return folder


class Record:
    """A run's folder, locked until `close`. `reader` sees only what `journal` has committed."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, began = folder, time.time_ns()
        with contextlib.ExitStack() as stack:
            was_elsewhere = folder.lock.holder_elsewhere() is not None
            stack.enter_context(folder.locked())
            if was_elsewhere:
                # SQLite builds this index anew. The other host may still write to the old one.
                with contextlib.suppress(OSError):
                    os.unlink(f"{folder.journal}-shm")
            _refuse_a_copy(folder)
            journal = _open_journal(folder, tries=6 if was_elsewhere else 1)
            self.journal = stack.enter_context(contextlib.closing(journal))
            self.reader = stack.enter_context(Reader(folder))
            self.meta = self.journal.meta
            self.id = self.meta.id
            folder.list_as(self.id)
            with writing(folder):
                inbox.clear(folder, before=began)
                folder.trials.mkdir(0o700, exist_ok=True)
            closing = threading.Event()
            beating = threading.Thread(target=self._beat, args=[closing], daemon=True)
            beating.start()
            stack.callback(beating.join)
            stack.callback(closing.set)
            self.close = stack.pop_all().close

    def _beat(self, closing: threading.Event) -> None:
        """Shows other hosts that we are alive, and sends them the journal's latest commits."""
        while not closing.wait(BEAT):
            self.folder.lock.beat()
            with contextlib.suppress(RunError):  # the next commit says so
                self.journal.make_durable([])

    def check(self) -> None:
        """Raises if the folder is no longer ours."""
        self.folder.check_in_place()
        self.folder.lock.check()


def _open_journal(folder: RunFolder, tries: int) -> Journal:
    """For a moment a network disk may still list the log that another host has just removed."""
    for _ in range(tries - 1):
        with contextlib.suppress(RunError):
            return Journal(folder)
        time.sleep(0.5)
    return Journal(folder)


def _refuse_a_copy(folder: RunFolder) -> None:
    """Two copies would take each other's trials. `runner/disk.py` catches one out of sight."""
    with Reader(folder) as reader:
        run = reader.meta.id
    listed = RunFolder(listed_run(run).resolve())
    if listed.journal.is_file() and listed.lock.holder() != folder.lock.holder():
        with Reader(listed) as reader:
            if reader.meta.id == run:
                raise ConfigError(
                    f"{folder.path} is a copy of run {run}, which is in {listed.path}. Two copies "
                    "would mix their results. Use the original, or remove it to use this one."
                )
