"""Making a run's folder, and opening it as its only writer."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from . import inbox
from .folder import RunFolder, new_run_id
from .journal import Journal, writing
from .meta import Meta
from .reader import Reader


def create_run(path: str | os.PathLike[str] | None, meta: Meta) -> RunFolder:
    """Makes an empty run. It replaces one that never had a trial."""
    is_empty = False
    if path is not None and (old := RunFolder(Path(path).expanduser())).journal.is_file():
        with Reader(old) as reader:
            old_id = reader.meta.id
            is_empty = not (reader.next_number() or reader.meta.slurm_jobs)
        if is_empty:
            with old.locked():
                old.discard(old_id)
    meta.id, meta.created, meta.state = new_run_id(), time.time(), "running"
    folder = RunFolder.create(meta.id, path, was_ours=is_empty)
    Journal.create(folder, meta)
    return folder


class Record:
    """A run's folder, locked until `close`. `reader` sees only what `journal` has committed."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        with contextlib.ExitStack() as stack:
            stack.enter_context(folder.locked())
            self.journal = stack.enter_context(contextlib.closing(Journal(folder)))
            self.reader = stack.enter_context(Reader(folder))
            self.meta = self.journal.meta
            self.id = self.meta.id
            inbox.clear(folder)
            with writing(folder):
                folder.trial(0).parent.mkdir(exist_ok=True)
            self.close = stack.pop_all().close
