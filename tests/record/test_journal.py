import contextlib
import sqlite3
import subprocess
import sys

import attrs
import pytest

from remotetrial.errors import RunError
from remotetrial.record import Journal, Meta, Reader
from remotetrial.record.rows import AttemptRow, ReportRow, TrialRow
from remotetrial.record.schema import FORMAT
from tests.support.needs import ROOT

KILLED = """
import os
from remotetrial.record import Journal, RunFolder
from remotetrial.record.rows import TrialRow
journal = Journal(RunFolder.find("first"))
journal.save_trial(TrialRow(0, 0, {}))
journal.commit()
journal.save_trial(TrialRow(1, 0, {}))
os.kill(os.getpid(), 9)  # on Windows too it ends at once, with that status
"""


def test_rows_appear_at_the_commit_as_they_were_written(journal, reader):
    trial = TrialRow(0, 0, {"a": [1, None, "é"], "seed": 2**64}, value={"k": 0.1}, gpus=[0, "MIG"])
    attempt = AttemptRow(0, 1, [{"machine": "gpu1", "gpus": [0]}], started=1.5)
    report = ReportRow(0, 1, 10, 3, 0.5, {"loss": 2})
    journal.save_trial(trial)
    journal.save_attempt(attempt)
    journal.add_report(report)
    assert reader.next_number() == 0
    journal.commit()
    read = [reader.trial(0), *reader.attempts(), *reader.reports(0, 1)]
    assert list(map(attrs.asdict, read)) == list(map(attrs.asdict, [trial, attempt, report]))


def test_a_replayed_report_is_kept_once_and_a_dropped_attempt_not_at_all(journal, reader):
    attempt = AttemptRow(0, 1, [])
    for change in (journal.save_attempt, journal.drop_attempt):
        change(attempt)
        journal.add_report(ReportRow(0, 1, 10, 0, 0.5, None))
        journal.commit()
    assert (len(reader.reports(0, 1)), reader.attempts()) == (1, [])


def test_a_commit_that_fails_writes_nothing(journal, reader):
    journal.save_trial(TrialRow(0, 0, {}))
    journal.add_report(ReportRow(0, 1, 0, None, 0.5, None))
    with pytest.raises(RunError, match="remotetrial resume"):
        journal.commit()
    assert reader.next_number() == 0


def test_a_commit_survives_a_kill(folder):
    Journal.create(folder, Meta())
    assert abs(subprocess.run([sys.executable, "-c", KILLED], cwd=ROOT).returncode) == 9
    with Reader(folder) as reader:
        assert [row.number for row in reader.trials()] == [0]


@pytest.mark.parametrize("opener", [Journal, Reader])
def test_a_newer_format_is_refused_and_left_alone(folder, opener):
    Journal.create(folder, Meta())
    with contextlib.closing(sqlite3.connect(folder.journal)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = folder.journal.read_bytes()
    with pytest.raises(RunError, match=f"newer remotetrial .format {FORMAT + 1}.*Upgrade"):
        opener(folder)
    assert folder.journal.read_bytes() == before


@pytest.mark.parametrize("opener", [Journal, Reader])
@pytest.mark.parametrize("content", [b"", b"some other file" * 100], ids=["empty", "text"])
def test_another_kind_of_file_is_refused(folder, opener, content):
    folder.journal.write_bytes(content)
    with pytest.raises(RunError, match=r"not a (run's journal|database)"):
        opener(folder)
