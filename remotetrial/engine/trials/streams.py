"""Where an attempt's streams land: logs in the trial's folder, and reports in the journal."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

import msgspec

from ... import system
from ...model.results import Event
from ...record import Record
from ...record.journal import writing
from ...record.meta import Packages
from ...record.rows import ReportRow
from ...remote.download import remove_drafts
from ...runner.protocol import Entry, Outcome
from ...runner.wire import HEAD, TAIL
from ..events import Events
from ..turns import Turns
from .states import Attempt, Question
from .tally import Tally

_STREAM = re.compile(r"result|std(out|err)(\.rank[0-9]{1,6})?")
_LONGEST_REPORT = 8 << 20


def _clear(path: Path, keep_as: Path | None) -> None:
    try:
        if keep_as:
            system.patiently(path.rename, keep_as)
        else:
            system.patiently(path.unlink)
    except PermissionError:  # Windows moves no file that a viewer has open
        if keep_as:
            shutil.copyfile(path, keep_as)
        os.truncate(path, 0)


class Streams:
    def __init__(self, record: Record, turns: Turns, events: Events) -> None:
        self._journal, self._reader, self._folder = record.journal, record.reader, record.folder
        self._turns = turns
        self._events = events
        self._trials = str(record.folder.trials)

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
                    is_kept = not (name == "result" or row.number == 1 or older.exists())
                    _clear(path, older if is_kept else None)
            for name in ("stdout", "stderr"):
                os.close(os.open(f"{folder}/{name}.log", os.O_WRONLY | os.O_CREAT, 0o666))
        if row.number > 1 and attempt.trial.group.spec.trial.can_resume:
            self._carry(attempt)

    def _carry(self, attempt: Attempt) -> None:
        """Its curve begins with that of the attempt whose checkpoint it has."""
        trial, row = attempt.trial, attempt.row
        if not (trial.home and trial.source == row.trial and self._turns.commit()):
            return
        earlier = [
            each for each in self._reader.reports(row.trial, row.number - 1) if not each.final
        ]
        for at, report in enumerate(earlier):
            report.attempt, report.position = row.number, at - len(earlier)
            self._journal.add_report(report)
        self._take_in(attempt, earlier)

    def _take_in(self, attempt: Attempt, rows: list[ReportRow]) -> None:
        attempt.tally = Tally.of(attempt.trial.group.spec, rows)
        if carried := {(each.source, each.step) for each in rows if each.position < 0}:
            attempt.carried = carried

    def end(self, attempt: Attempt) -> None:
        """A report that was replaced must not be its value."""
        if attempt.carried is not None and self._turns.commit():
            self._reload(attempt)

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

    def lacks_value(self, attempt: Attempt, outcome: Outcome) -> bool:
        """Whether the machine made more reports, or a longer result, than are here."""
        sizes = outcome["sizes"]
        if sizes.get("reports", 0) > attempt.reports_offset + len(attempt.partial_report):
            return True
        if not sizes.get("result"):
            return False
        result = self._folder.stream(attempt.row.trial, "result")
        return not result.exists() or result.stat().st_size < sizes["result"]

    def lacks_logs(self, attempt: Attempt, outcome: Outcome) -> bool:
        """Whether the machine wrote more into a log than is here."""
        trial = attempt.row.trial
        for name, size in outcome["sizes"].items():
            if name.startswith("std") and _STREAM.fullmatch(name):
                with contextlib.suppress(OSError):
                    if self._folder.stream(trial, name).stat().st_size < min(size, HEAD + TAIL):
                        return True
        return False

    def write_unwritten(self, attempt: Attempt, sizes: dict[str, int], reports: bytes) -> None:
        """The reports that a machine's full disk refused. An earlier dispatcher may have some."""
        here = attempt.reports_offset + len(attempt.partial_report) - sizes.get("reports", 0)
        if here >= 0:
            self.write(attempt, "reports", reports[here:])

    def restore(self, attempt: Attempt) -> None:
        """For an attempt that an earlier dispatcher left open."""
        self._reload(attempt)
        attempt.reports_offset = max(0, attempt.tally.position)
        if attempt.trial.group.spec.trial.artifacts:
            remove_drafts(self._folder.trial(attempt.row.trial) / "artifacts")

    def _reload(self, attempt: Attempt) -> None:
        self._take_in(attempt, self._reader.reports(attempt.row.trial, attempt.row.number))

    def write(self, attempt: Attempt, stream: str, data: bytes) -> None:
        if stream == "reports":
            *lines, rest = (attempt.partial_report + data).split(b"\n")
            for line in lines:
                attempt.reports_offset += len(line) + 1
                self._read(attempt, line)
            if len(rest) > _LONGEST_REPORT:
                attempt.reports_offset, rest = attempt.reports_offset + len(rest), b""
            attempt.partial_report = rest
        elif _STREAM.fullmatch(stream) and (
            stream != "result" or attempt.trial.group.spec.function
        ):
            path = self._folder.stream(attempt.row.trial, stream)
            with writing(self._folder):
                if not path.parent.exists():  # someone tidied up
                    self._folder.check_in_place()
                    path.parent.parent.mkdir(0o700, exist_ok=True)
                    path.parent.mkdir()
                with path.open("ab") as file:
                    file.write(data)

    def _read(self, attempt: Attempt, line: bytes) -> None:
        trial, row = attempt.trial, attempt.row
        try:
            entry = msgspec.convert(json.loads(line), Entry)
        except (ValueError, RecursionError):  # a full disk can tear a line
            return
        if "ask" in entry:
            if trial.on_ask:
                trial.on_ask(Question(row.trial, row.number, entry["ask"], entry.get("message")))
        elif "problem" in entry:
            self._events.warn(f"Trial {row.trial}", entry["problem"])
        elif "packages" in entry:
            found = Packages(
                since=row.started or 0, python=entry.get("python", ""), packages=entry["packages"]
            )
            self._journal.meta.add_packages(trial.group.number, row.places[0]["machine"], found)
            self._turns.wake()
        elif "restart" in entry:
            self._journal.drop_reports(row.trial, row.number, entry["restart"])
            if self._turns.commit():
                self._reload(attempt)
        else:
            self._report(attempt, entry)

    def _report(self, attempt: Attempt, entry: Entry) -> None:
        events, trial = self._events, attempt.trial
        row, counted = attempt.tally.add(
            entry, attempt.row.trial, attempt.row.number, attempt.reports_offset
        )
        if counted and row.value is None:
            text = f"Trial {row.trial} reported {counted.number}. If it ends so, it has no value."
            events.notice(text, ("not finite", trial.group.number))
        if attempt.carried and (row.source, row.step) in attempt.carried and not row.final:
            attempt.carried.remove((row.source, row.step))
            self._journal.drop_carried(row)
        self._journal.add_report(row)
        self._turns.wake()
        if events.listeners and not row.final:
            events.emit(Event(kind="report", trial=row.trial, report=row.to_report()))
        # With `changed_keys` its machine still reads in the old way, which must not prune it.
        if trial.on_report and counted and not (row.final or attempt.row.changed_keys):
            trial.on_report(trial, row)
