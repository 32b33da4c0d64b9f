"""The reading side of the journal, for live and ended runs, from any process."""

from __future__ import annotations

import json
import math
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from ..errors import ConfigError, RunError
from ..model.points import Criteria, Standing, standings
from ..model.ranking import Goal, best_of
from ..model.results import Report, Result, State
from ..model.status import TrialStatus
from .copying import copy_journal
from .folder import RunFolder, sqlite_uri
from .meta import GpuNews, Meta
from .rows import AttemptRow, ReportRow, ReserveRow, StoredGroup, TrialRow, status_of
from .schema import ATTEMPTS, REPORTS, RESERVES, TRIALS, read_format

_PAGE = 1000
_COPY_LASTS = 2.0  # seconds, for the copy of a journal that another host writes


class _Score(NamedTuple):
    number: int
    state: State
    value: float


class Reader:
    """Reads a run's journal.

    Any thread may use it. No read stays open, so a slow caller never holds up the writer.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.meta = Meta(self._fetch_meta)
        self._lock = threading.Lock()
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._open()

    def _open(self) -> None:
        path, mode, self._fresh_until = self.folder.journal.absolute(), "mode=rw", math.inf
        if holder := self.folder.lock.holder_elsewhere():
            self._fresh_until = time.monotonic() + _COPY_LASTS
            if holder["is_held"] or os.path.exists(f"{path}-wal"):
                self._copies = self._copies or tempfile.TemporaryDirectory(prefix="remotetrial-")
                path = copy_journal(path, Path(self._copies.name))
            else:
                mode = "immutable=1"
        uri = f"{sqlite_uri(path)}?{mode}"
        try:
            try:
                self._db = self._connect(uri)
            except sqlite3.OperationalError:
                if self.folder.is_live():
                    raise
                # On a full disk SQLite cannot make its shared index. This keeps one in memory.
                self._db = self._connect(uri, "PRAGMA locking_mode = EXCLUSIVE")
        except sqlite3.Error as error:
            raise RunError(f"Cannot read {self.folder.journal}: {error}.") from None

    def _connect(self, uri: str, pragma: str = "") -> sqlite3.Connection:
        db = sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False)
        try:
            db.execute(pragma)
            stored_format = read_format(db, self.folder.journal)
        except BaseException:
            db.close()
            raise
        self._format = stored_format
        self._trials, self._attempts, self._reports = (
            table.select(stored_format) for table in (TRIALS, ATTEMPTS, REPORTS)
        )
        return db

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()
        if self._copies:
            self._copies.cleanup()

    def _query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            with self._lock:
                if time.monotonic() > self._fresh_until:
                    self._db.close()
                    self._open()
                return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise RunError(f"Cannot read {self.folder.journal}: {error}.") from None

    def _fetch_meta(self, key: str) -> str | None:
        rows = self._query("SELECT value FROM meta WHERE key = ?", [key])
        return rows[0][0] if rows else None

    def state(self) -> str:
        """`running`, `finished`, `stopped`, `failed`, or `interrupted` if its dispatcher died."""
        if self.folder.is_live():
            return "running"
        state = self.meta.state
        return "interrupted" if state == "running" else state

    def groups(self) -> dict[int, StoredGroup]:
        """Each search, and each kind of submitted trial."""
        rows = self._query("SELECT id, spec FROM jobs ORDER BY id")
        return {group: json.loads(spec) for group, spec in rows}

    def main_group(self) -> int | None:
        """The run's latest search."""
        return max((group for group, spec in self.groups().items() if spec["search"]), default=None)

    def goal(self, group: int | None) -> Goal | None:
        search = None if group is None else self.groups()[group]["search"]
        return search["goal"] if search else None

    def criteria(self, group: int | None) -> Criteria:
        """Those of a search, or of an Optuna study."""
        stored = None if group is None else self.groups()[group]
        if not (stored and stored["search"]):
            return Criteria(study[1] if stored and (study := stored.get("study")) else None)
        keys = stored.get("config", {})
        goal = keys["goal"] if isinstance(keys.get("goal"), dict) else stored["search"]["goal"]
        return Criteria.of(goal, keys.get("repeat"), keys.get("target"))

    def gpu_news(self) -> list[GpuNews]:
        rows = self._query("SELECT value FROM meta WHERE key GLOB 'usage.*' ORDER BY key")
        return [json.loads(text) for (text,) in rows]

    def counts(self, group: int | None = None) -> dict[str, int]:
        sql = "SELECT state, count(*) FROM trials WHERE ?1 IS NULL OR job = ?1 GROUP BY state"
        return dict.fromkeys(get_args(State), 0) | dict(self._query(sql, [group]))

    def undrawn(self) -> int:
        """How many trials are still to come, but have no parameters and so no record yet."""
        if self.meta.state in ("finished", "failed"):
            return 0
        live, now = self.meta.live, self.count()
        drawn_since = now - live.get("next_number", now)  # `live` may be a second old
        return max(0, live.get("undrawn", 0) - drawn_since)

    def count(self) -> int:
        """Machines that work unattended leave gaps in the numbers, so it may be below the next."""
        return int(self._query("SELECT count(*) FROM trials")[0][0])

    def reserves(self) -> list[ReserveRow]:
        sql = f"{RESERVES.select(self._format)} ORDER BY number"
        return list(map(RESERVES.load, self._query(sql))) if self._format > 1 else []

    def reserve_ends(self) -> dict[str, float]:
        """By machine that holds a reserve, the time after which it starts none of it."""
        depots = self.meta.reserves
        sql = "SELECT DISTINCT machine FROM reserves WHERE machine IS NOT NULL"
        return {name: depots[name]["until"] for (name,) in self._query(sql)} if depots else {}

    def left_on(self) -> set[str]:
        """The machines that may hold a trial of the run, or a Slurm job."""
        at_work = (each for each in self.attempts(open_only=True) if each.ended is None)
        places = (place for attempt in at_work for place in attempt.places)
        jobs = self.meta.slurm_jobs
        names = {place["machine"] for place in places} | {login for login in jobs if jobs[login]}
        return names.union(self.meta.strays, self.reserve_ends())

    def next_number(self) -> int:
        return int(self._query("SELECT coalesce(max(number) + 1, 0) FROM trials")[0][0])

    def trials(self, group: int | None = None, state: State | None = None) -> Iterator[TrialRow]:
        sql = (
            f"{self._trials} WHERE number > ?1 AND (?2 IS NULL OR job = ?2) "
            f"AND (?3 IS NULL OR state = ?3) ORDER BY number LIMIT {_PAGE}"
        )
        last = -1
        while page := self._query(sql, [last, group, state]):
            yield from map(TRIALS.load, page)
            last = page[-1][0]

    def trial(self, number: int) -> TrialRow:
        sql = f"{self._trials} WHERE number = ?"
        rows = self._query(sql, [number]) if 0 <= number < 2**63 else []
        if not rows:
            count = self.next_number()
            known = f"Its trials are 0 to {count - 1}." if count else "It has none yet."
            if 0 <= number < count:
                known = "It has not been seen to start, though later ones have."
            elif self.undrawn():
                known += " The others get their numbers and parameters as they start."
            raise ConfigError(f"Run {self.meta.id} has no trial {number}. {known}")
        return TRIALS.load(rows[0])

    def attempts(self, trial: int | None = None, *, open_only: bool = False) -> list[AttemptRow]:
        where = "outcome IS NULL" if open_only else "1"
        where += "" if trial is None else f" AND trial = {trial:d}"
        return [ATTEMPTS.load(row) for row in self._query(f"{self._attempts} WHERE {where}")]

    def last_attempt(self, trial: int) -> AttemptRow | None:
        """The latest that has begun."""
        begun = (each for each in self.attempts(trial) if each.started)
        return max(begun, key=lambda each: each.number, default=None)

    def ended(self) -> set[int]:
        sql = "SELECT number FROM trials WHERE state NOT IN ('waiting', 'running')"
        return {number for (number,) in self._query(sql)}

    def span(self) -> tuple[float | None, float | None]:
        """The first start and the last end."""
        first, last = self._query("SELECT min(started), max(ended) FROM attempts")[0]
        return first, last

    def code_versions(self) -> dict[int, str]:
        """By trial, the version of the code that its latest attempt ran, where that is known."""
        sql = "SELECT trial, json_extract(places, '$[0].ran.code') FROM attempts ORDER BY 1, number"
        return {trial: code for trial, code in dict(self._query(sql)).items() if code}

    def doubted(self) -> list[TrialRow]:
        """The trials that have warnings."""
        sql = f"{self._trials} WHERE warnings IS NOT NULL"
        return list(map(TRIALS.load, self._query(sql))) if self._format > 1 else []

    def reports(self, trial: int, attempt: int, after: float = -math.inf) -> list[ReportRow]:
        sql = f"{self._reports} WHERE trial = ? AND attempt = ? AND position > ? ORDER BY position"
        return [REPORTS.load(row) for row in self._query(sql, [trial, attempt, after])]

    def intermediate(self, row: TrialRow) -> list[Report]:
        """The reports of a trial's latest attempt, less the final ones."""
        return [
            each.to_report() for each in self.reports(row.number, row.attempts) if not each.final
        ]

    def result(self, number: int) -> Result:
        row = self.trial(number)
        return row.to_result(self.intermediate(row))

    def ancestry(self, number: int) -> list[TrialRow]:
        """The trials through which that one's output folder has come, ending with itself."""
        rows = [self.trial(number)]
        while (parent := rows[-1].parent) is not None:
            rows.append(self.trial(parent))
        return rows[::-1]

    def results(self, group: int | None = None) -> Iterator[Result]:
        return (row.to_result(self.intermediate(row)) for row in self.trials(group))

    def contest(self) -> tuple[int | None, Goal | None]:
        """The group whose trials are ranked, with its goal: the latest search, or else study."""
        if (group := self.main_group()) is not None:
            return group, self.goal(group)
        studies = [(n, study[1]) for n, it in self.groups().items() if (study := it.get("study"))]
        return studies[-1] if studies else (None, None)

    def points(self, group: int | None) -> list[Standing[TrialRow]]:
        """Those that have a value, best first."""
        return standings(self.trials(group), self.criteria(group))

    def best_status(self, group: int | None = None) -> TrialStatus | None:
        """The best point of a search, by default of the `contest`, with the value that ranks it."""
        criteria = self.criteria(ranked := self.contest()[0] if group is None else group)
        if (criteria.repeat or criteria.objectives) and criteria.goal:
            points = self.points(ranked)
            return status_of(points[0]) if points else None
        if (best := self._best_trial(group)) is None:
            return None
        return TrialStatus(
            number=best.number, parameters=best.parameters, value=best.value, warnings=best.warnings
        )

    def best(self, group: int | None = None) -> Result | None:
        """That point's median trial."""
        found = self.best_status(group)
        return self.result(found.number) if found else None

    def _best_trial(self, group: int | None) -> Result | None:
        group, goal = self.contest() if group is None else (group, self.goal(group))
        if group is None:
            return None if (number := self.meta.best) is None else self.result(number)
        sql = "SELECT number, state, CAST(value AS REAL) FROM trials WHERE job = ? AND value GLOB ?"
        scores = map(
            _Score._make, self._query(sql, [group, "*[0-9]"]) if goal else ()
        )  # numbers only
        best = best_of(scores, goal)
        return self.result(best.number) if best else None
