"""Where an attempt's streams land: logs in the trial's folder, and reports in the journal."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from ..model.results import Event
from ..record.journal import writing
from .run import Run
from .tally import Tally
from .trial import Attempt

_STREAM = re.compile(r"result|std(out|err)(\.rank[0-9]{1,6})?")
_LONGEST_REPORT = 8 << 20


class Streams:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._folder = run.folder
        self._trials = str(run.folder.trial(0).parent)
        with writing(run.folder):
            os.makedirs(self._trials, exist_ok=True)

    def begin(self, attempt: Attempt) -> None:
        """Gives the attempt empty logs. Those of the one before get its number in their names."""
        row = attempt.row
        folder = f"{self._trials}/{row.trial}"
        with writing(self._folder):
            try:
                os.mkdir(folder)
            except FileExistsError:
                for name, path in self._files(row.trial).items():
                    older = self._folder.stream(row.trial, f"{name}.attempt{row.number - 1}")
                    if name == "result" or row.number == 1 or older.exists():
                        path.unlink()
                    else:
                        path.rename(older)
            for name in ("stdout", "stderr"):
                os.close(os.open(f"{folder}/{name}.log", os.O_WRONLY | os.O_CREAT, 0o666))

    def _files(self, trial: int) -> dict[str, Path]:
        paths = self._folder.trial(trial).glob("*")
        return {path.stem: path for path in paths if _STREAM.fullmatch(path.stem)}

    def written(self, attempt: Attempt) -> list[Path]:
        return [path for path in self._files(attempt.row.trial).values() if path.stat().st_size]

    def offsets(self, attempt: Attempt) -> dict[str, int]:
        """How much of each stream is here."""
        if not attempt.has_begun:
            return {}
        sizes = {name: path.stat().st_size for name, path in self._files(attempt.row.trial).items()}
        return {**sizes, "reports": attempt.reports_offset + len(attempt.partial_report)}

    def lacks_value(self, attempt: Attempt, outcome: dict[str, Any]) -> bool:
        """Whether the machine made more reports, or a longer result, than are here."""
        sizes = outcome.get("sizes", {})
        if sizes.get("reports", 0) > attempt.reports_offset + len(attempt.partial_report):
            return True
        if not sizes.get("result"):
            return False
        result = self._folder.stream(attempt.row.trial, "result")
        return not result.exists() or result.stat().st_size < sizes["result"]

    def write_unwritten(self, attempt: Attempt, sizes: dict[str, int], reports: bytes) -> None:
        """The reports that a machine's full disk refused. An earlier dispatcher may have some."""
        here = attempt.reports_offset + len(attempt.partial_report) - sizes.get("reports", 0)
        if here >= 0:
            self.write(attempt, "reports", reports[here:])

    def restore(self, attempt: Attempt) -> None:
        attempt.tally = self._stored_tally(attempt)
        attempt.reports_offset = attempt.tally.position

    def _stored_tally(self, attempt: Attempt) -> Tally:
        rows = self._run.reader.reports(attempt.row.trial, attempt.row.number)
        return Tally.of(attempt.trial.job.spec, rows)

    def write(self, attempt: Attempt, stream: str, data: bytes) -> None:
        if stream == "reports":
            *lines, rest = (attempt.partial_report + data).split(b"\n")
            for line in lines:
                attempt.reports_offset += len(line) + 1
                self._read(attempt, line)
            if len(rest) > _LONGEST_REPORT:
                attempt.reports_offset, rest = attempt.reports_offset + len(rest), b""
            attempt.partial_report = rest
        elif _STREAM.fullmatch(stream) and (stream != "result" or attempt.trial.job.spec.function):
            path = self._folder.stream(attempt.row.trial, stream)
            with writing(self._folder):
                if not path.parent.exists():  # someone tidied up
                    path.parent.mkdir(parents=True)
                with path.open("ab") as file:
                    file.write(data)

    def _read(self, attempt: Attempt, line: bytes) -> None:
        record, trial = None, attempt.trial
        with contextlib.suppress(ValueError, RecursionError):  # a full disk can tear a line
            record = json.loads(line)
        if not isinstance(record, dict):
            return
        if "ask" in record:  # as the trial wrote it, so any other key may hold anything
            if trial.on_ask:
                trial.on_ask(attempt, record)
        elif "problem" in record:
            self._run.warn(f"Trial {trial.row.number}", record["problem"])
        elif "restart" in record:
            self._run.journal.drop_reports(attempt.row.trial, attempt.row.number, record["restart"])
            if self._run.commit():
                attempt.tally = self._stored_tally(attempt)
        else:
            self._report(attempt, record)

    def _report(self, attempt: Attempt, record: dict[str, Any]) -> None:
        run, trial = self._run, attempt.trial
        row, counted = attempt.tally.add(
            record, attempt.row.trial, attempt.row.number, attempt.reports_offset
        )
        if counted and row.value is None:
            text = f"Trial {row.trial} reported {counted.number}. If it ends so, it has no value."
            run.notice(text, ("not finite", trial.job.number))
        run.journal.add_report(row)
        run.wake()
        if run.listeners and not row.final:
            run.emit(Event(kind="report", trial=row.trial, report=row.to_report()))
        # With `changed_keys` its machine still reads in the old way, which must not prune it.
        if trial.on_report and counted and not (row.final or attempt.row.changed_keys):
            trial.on_report(trial, row)
