"""The journal's format, and how rows turn into columns and back.

A change of format raises `FORMAT` and adds a migration here: every older folder must still open.
"""

from __future__ import annotations

import json
import operator
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from ..errors import RunError
from .rows import AttemptRow, ReportRow, ReserveRow, TrialRow

FORMAT = 2

# The columns that each format added, as a table and a name. In older rows they are null.
_ADDED = {
    2: [
        ("trials", "warnings"),
        ("trials", "parent"),
        ("attempts", "changed_keys"),
        ("reports", "source"),
    ]
}

_RESERVES = """
CREATE TABLE reserves (
    number INTEGER PRIMARY KEY, job INTEGER NOT NULL, attempt INTEGER NOT NULL, machine TEXT,
    is_spare INTEGER NOT NULL, point INTEGER, parameters TEXT, changed_keys TEXT
);
"""  # since format 2

CREATE = f"""
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE jobs (id INTEGER PRIMARY KEY, spec TEXT NOT NULL);
CREATE TABLE trials (
    number INTEGER PRIMARY KEY, job INTEGER NOT NULL, parameters TEXT NOT NULL, point INTEGER,
    memo TEXT, call TEXT, state TEXT NOT NULL, value TEXT, metrics TEXT, machine TEXT, gpus TEXT,
    gpu_model TEXT, peak_mib INTEGER, started REAL, ended REAL, exit_code INTEGER, reason TEXT,
    rank INTEGER NOT NULL, attempts INTEGER NOT NULL, failures INTEGER NOT NULL,
    losses INTEGER NOT NULL, alone INTEGER NOT NULL, stop TEXT, warnings TEXT, parent TEXT
);
CREATE TABLE attempts (
    trial INTEGER, number INTEGER, places TEXT NOT NULL, started REAL, ended REAL, outcome TEXT,
    changed_keys TEXT, PRIMARY KEY (trial, number)
) WITHOUT ROWID;
CREATE TABLE reports (
    trial INTEGER, attempt INTEGER, position INTEGER, step INTEGER NOT NULL, value TEXT,
    metrics TEXT, final INTEGER NOT NULL, source TEXT,
    PRIMARY KEY (trial, attempt, position)
) WITHOUT ROWID;
{_RESERVES}
PRAGMA user_version = {FORMAT};
"""

encode = json.JSONEncoder(separators=(",", ":")).encode

Row = TypeVar("Row", TrialRow, AttemptRow, ReportRow, ReserveRow)


class Table(Generic[Row]):
    def __init__(self, name: str, kind: type[Row]) -> None:
        fields = attrs.fields(kind)
        names = [field.name for field in fields]
        self._kind: type[Row] = kind
        self._values = operator.attrgetter(*names)
        self._json = [at for at, field in enumerate(fields) if field.metadata.get("json")]
        self._name = name
        self._columns = [field.metadata.get("column", field.name) for field in fields]
        marks = ", ".join("?" * len(fields))
        self.replace = f"REPLACE INTO {name} ({', '.join(self._columns)}) VALUES ({marks})"

    def select(self, stored_format: int) -> str:
        """An older journal is read as it is: its disk may be read-only, or its run still live."""
        absent = [column for table, column in _added_since(stored_format) if table == self._name]
        columns = ("NULL" if name in absent else name for name in self._columns)
        return f"SELECT {', '.join(columns)} FROM {self._name}"

    def dump(self, row: Row) -> list[Any]:
        values = list(self._values(row))
        for at in self._json:
            if values[at] is not None:
                values[at] = encode(values[at])
        return values

    def load(self, columns: Sequence[Any]) -> Row:
        values = list(columns)
        for at in self._json:
            if values[at] is not None:
                values[at] = json.loads(values[at])
        return self._kind(*values)


TRIALS = Table("trials", TrialRow)
ATTEMPTS = Table("attempts", AttemptRow)
REPORTS = Table("reports", ReportRow)
RESERVES = Table("reserves", ReserveRow)


def _added_since(stored_format: int) -> list[tuple[str, str]]:
    return [each for number in range(stored_format + 1, FORMAT + 1) for each in _ADDED[number]]


def migrate(connection: sqlite3.Connection, stored_format: int) -> None:
    """Brings a journal to today's format, in one transaction."""
    if stored_format < FORMAT:
        added = _added_since(stored_format)
        steps = "".join(f"ALTER TABLE {table} ADD COLUMN {name} TEXT; " for table, name in added)
        steps += _RESERVES if stored_format < 2 else ""
        connection.executescript(f"BEGIN; {steps}PRAGMA user_version = {FORMAT}; COMMIT;")


def read_format(connection: sqlite3.Connection, path: Path) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise RunError(
            f"The run in {path.parent} was written by a newer remotetrial (format {found}; "
            f"this one reads up to {FORMAT}). Upgrade with `pip install -U remotetrial`."
        )
    if found < 1:
        raise RunError(f"{path} is not a run's journal.")
    return found
