"""Copies one trial of a queue into its job's own folder, as that run's trial 0."""

from __future__ import annotations

import contextlib
import math
import shutil
import time

import attrs

from ... import system
from ...model.status import Status
from ...record import Reader, Record
from ...record.journal import writing
from ...record.meta import Published, View
from ...record.view import view_of

STOPPED = "the run was stopped"  # as the reason for a cancel, it lets `resume` run the job again


class Mirror:
    """It copies state, so after any crash the next copy makes the two agree again."""

    def __init__(self, record: Record, queue: Reader, number: int) -> None:
        self.record = record
        self.is_behind = True
        self.is_placed = False
        self.has_ended = False
        self.is_waiting = True
        self._queue = queue
        self._number = number
        self._opened = time.time()
        self._reported = 0, 0  # the attempt whose reports are being copied, and how far
        self._shown: tuple[Published, View] | None = None
        self._logs = record.folder.trials / "0", queue.folder.trial(number)
        with writing(record.folder), contextlib.suppress(FileExistsError):
            system.link(*self._logs)

    def copy(self) -> None:
        journal, queue = self.record.journal, self._queue
        row, attempts = queue.trial(self._number), queue.attempts(self._number)
        self.is_behind, self.is_waiting = False, row.state == "waiting"
        self.has_ended = row.state not in ("waiting", "running")
        was_stopped = row.state == "cancelled" and row.reason == STOPPED
        for attempt in (each for each in attempts if each.started or each.outcome):
            outcome = attempt.outcome
            outcome = "interrupted" if was_stopped and outcome == "cancelled" else outcome
            journal.save_attempt(attrs.evolve(attempt, trial=0, outcome=outcome))
            if self.has_ended:  # some of them may have been taken back
                journal.drop_reports(0, attempt.number)
                self._reported = 0, 0
            if self.has_ended or attempt.number == row.attempts:
                self._copy_reports(attempt.number)
        for machine in {place["machine"] for each in attempts for place in each.places}:
            for found in queue.meta.packages(row.group, machine)[-1:]:
                journal.meta.add_packages(1, machine, found)
        journal.meta.known_machines = queue.meta.known_machines
        journal.meta.drivers = queue.meta.drivers
        row = attrs.evolve(row, number=0, group=1, point=0, call=None)
        if was_stopped:
            row = attrs.evolve(row, state="waiting", stop=None, ended=None, exit_code=None)
        journal.save_trial(row)
        journal.commit()

    def _copy_reports(self, attempt: int) -> None:
        after = self._reported[1] if self._reported[0] == attempt else -math.inf
        for report in self._queue.reports(self._number, attempt, after):
            self.record.journal.add_report(attrs.evolve(report, trial=0))
            self._reported = attempt, report.position

    def publish(self, status: Status, why: str, news: list[tuple[float, str]]) -> None:
        running = [attrs.evolve(t, number=0) for t in status.running if t.number == self._number]
        own = attrs.evolve(status, running=running, machines=(), waiting=why)
        view = view_of(own, [each for each in news if each[0] >= self._opened])
        view.update({"total": 1, "is_placed": self.is_placed})
        live: Published = {
            "waiting": [{"trial": 0, "reason": why}] if why else [],
            "undrawn": 0,
            "next_number": 1,
            "machines": [
                {"name": m.name, "state": m.state, "reason": m.reason} for m in status.machines
            ],
        }
        if (live, view) != self._shown:
            self._shown = self.record.meta.live, self.record.meta.view = live, view
            self.record.journal.commit()

    def finish(self) -> None:
        """From here on the job's folder needs the queue only to end an attempt that was lost."""
        meta, (link, logs) = self.record.meta, self._logs
        with writing(self.record.folder):
            if link.is_symlink() or link.is_file():
                system.patiently(link.unlink)
            if logs.exists():
                try:
                    system.patiently(logs.rename, link)
                except OSError:  # it is on another disk, or on Windows a log is open
                    shutil.copytree(logs, link, dirs_exist_ok=True)
        lost = (each for each in self.record.reader.attempts() if "ran" not in each.places[0])
        meta.strays = sorted(
            {each.places[0]["machine"] for each in lost} & {*self._queue.meta.strays}
        )
        is_open = self.record.reader.trial(0).state == "waiting"
        meta.state, meta.queue = (
            "stopped" if is_open else "finished",
            meta.queue if meta.strays else None,
        )
        live = meta.live
        for machine in live["machines"]:
            machine["state"] = machine["state"] if machine["reason"] else "closed"
        meta.live = {**live, "waiting": []}
        self.record.journal.commit()
