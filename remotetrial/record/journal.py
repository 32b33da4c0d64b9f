"""The writing side of the journal. Changes gather in memory and are committed as one group."""

from __future__ import annotations

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .. import system
from ..errors import RunError
from .folder import RunFolder, sqlite_uri
from .lock import BEAT
from .meta import Meta
from .rows import AttemptRow, ReportRow, ReserveRow, StoredGroup, TrialRow
from .schema import ATTEMPTS, CREATE, REPORTS, RESERVES, TRIALS, encode, migrate, read_format

_SET_META = "REPLACE INTO meta VALUES (?, ?)"


class Journal:
    """Writes a run's journal.

    A commit survives the death of this process. `make_durable` covers a power cut too.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._trials: set[TrialRow] = set()
        self._attempts: set[AttemptRow] = set()
        self._reports: list[ReportRow] = []
        self._reserved: set[ReserveRow] = set()
        self._statements: list[tuple[str, tuple[Any, ...]]] = []
        self._checked = time.time()  # when the lock was last seen to be ours
        with writing(folder):
            self._db = sqlite3.connect(folder.journal, isolation_level=None, timeout=30)
            try:
                migrate(self._db, read_format(self._db, folder.journal))
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
                self._stored_meta = dict(self._db.execute("SELECT key, value FROM meta"))
            except BaseException:
                self._db.close()
                raise
        self.meta = Meta(self._stored_meta.get)

    @staticmethod
    def create(folder: RunFolder, meta: Meta) -> None:
        """The journal appears whole or not at all."""
        draft = folder.journal.with_suffix(".new")
        with writing(folder):
            draft.unlink(missing_ok=True)
            draft.touch(0o600)  # the folder may be one that others can read
            with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as db:
                db.executescript("PRAGMA journal_mode = OFF;" + CREATE)
                db.executemany(_SET_META, meta.written.items())
                db.execute("COMMIT")
            system.patiently(draft.replace, folder.journal)

    def save_group(self, group: int, spec: StoredGroup) -> None:
        self._statements.append(("REPLACE INTO jobs VALUES (?, ?)", (group, encode(spec))))

    def save_trial(self, row: TrialRow) -> None:
        self._trials.add(row)

    def save_attempt(self, row: AttemptRow) -> None:
        self._attempts.add(row)

    def drop_attempt(self, row: AttemptRow) -> None:
        """For an attempt that never began. The next one takes its number."""
        self._attempts.discard(row)
        sql = "DELETE FROM attempts WHERE trial = ? AND number = ?"
        self._statements.append((sql, (row.trial, row.number)))

    def save_reserved(self, row: ReserveRow) -> None:
        self._reserved.add(row)

    def drop_reserved(self, row: ReserveRow) -> None:
        self._reserved.discard(row)
        self._statements.append(("DELETE FROM reserves WHERE number = ?", (row.number,)))

    def add_report(self, row: ReportRow) -> None:
        self._reports.append(row)

    def drop_reports(self, trial: int, attempt: int, source: str | None = None) -> None:
        """An attempt's reports so far: all, or those of one source."""
        self._reports = [
            row
            for row in self._reports
            if (row.trial, row.attempt) != (trial, attempt) or source not in (None, row.source)
        ]
        sql = (
            "DELETE FROM reports WHERE trial = ?1 AND attempt = ?2 AND (?3 IS NULL OR source = ?3)"
        )
        self._statements.append((sql, (trial, attempt, source)))

    def drop_carried(self, new: ReportRow) -> None:
        """What an earlier attempt reported for the step that this one repeats."""
        key = new.trial, new.attempt, new.step, new.source
        self._reports = [
            row
            for row in self._reports
            if row.position >= 0 or (row.trial, row.attempt, row.step, row.source) != key
        ]
        where = "trial = ? AND attempt = ? AND position < 0 AND step = ? AND source IS ?"
        self._statements.append((f"DELETE FROM reports WHERE {where}", key))

    def commit(self) -> None:
        meta = self.meta.written
        changes = (
            self._statements,
            self._trials,
            self._attempts,
            self._reports,
            self._reserved,
            meta,
        )
        if not any(changes):
            return
        if time.time() - self._checked > BEAT:  # this process may have been suspended since
            self._folder.lock.check()
            self._checked = time.time()
        db = self._db
        with writing(self._folder), db:
            db.execute("BEGIN")
            for statement in self._statements:
                db.execute(*statement)
            db.executemany(_SET_META, meta.items())
            db.executemany(TRIALS.replace, map(TRIALS.dump, self._trials))
            db.executemany(ATTEMPTS.replace, map(ATTEMPTS.dump, self._attempts))
            db.executemany(REPORTS.replace, map(REPORTS.dump, self._reports))
            db.executemany(RESERVES.replace, map(RESERVES.dump, self._reserved))
        self._stored_meta.update(meta)
        for pending in changes:
            pending.clear()

    def make_durable(self, files: Iterable[Path]) -> None:
        """Puts the commits so far, and `files`, on the disk itself. Any thread may call it."""
        # SQLite locks the database and its index, never the log, so closing this file is safe.
        for path in (Path(f"{self._folder.journal}-wal"), *files):
            with writing(self._folder), contextlib.suppress(FileNotFoundError):
                system.sync(path)

    def close(self) -> None:
        if self._folder.lock.successor():
            # The last connection to close deletes the log, which another host is writing now.
            # A read-only one does not.
            uri = f"{sqlite_uri(self._folder.journal)}?mode=ro"
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as last:
                with contextlib.suppress(sqlite3.Error):
                    last.execute("PRAGMA user_version")
                self._db.close()
            return
        # Without a write-ahead log the journal is one file, which opens on a read-only disk.
        with contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.close()


@contextlib.contextmanager
def writing(folder: RunFolder) -> Iterator[None]:
    """Turns a failed write in the run's folder into an error that says how to carry on."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        folder.check_in_place()
        cause = getattr(error, "strerror", None) or error
        raise RunError(
            f"Cannot write in {folder.path}: {cause}. Trials that are running carry on, and "
            f"their machines keep the results. Make room, then `remotetrial resume {folder.path}`."
        ) from None
