import contextlib

import pytest

from remotetrial.engine.events import Events
from remotetrial.engine.trials.streams import Streams
from remotetrial.engine.turns import Turns
from remotetrial.record import Meta, Record, create_run
from tests.engine.attempts import new_attempt, new_trial

REPORTS = b'{"value": 1}\n{"problem": "odd"}\n{"value": 2}\n{"value": 3, "final": true}\n'


@pytest.fixture
async def record(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with contextlib.closing(Record(create_run(None, Meta()))) as record:
        yield record


@pytest.fixture
async def streams(record):
    with contextlib.closing(Turns(record.journal, lambda: None)) as turns:
        yield Streams(record, turns, Events(turns))


def begun(streams, trial):
    streams.begin(attempt := new_attempt(trial, "a"))
    return attempt


async def test_reports_resume_from_any_byte_in_a_new_dispatcher(record, streams):
    for cut in range(len(REPORTS) + 1):
        streams.write(begun(streams, new_trial(cut)), "reports", REPORTS[:cut])
        record.journal.commit()
        streams.restore(again := new_attempt(new_trial(cut), "a"))
        streams.write(again, "reports", REPORTS[streams.offsets(again)["reports"] :])
        record.journal.commit()
        stored = [(row.step, row.value) for row in record.reader.reports(cut, 1)]
        assert stored == [(0, 1), (1, 2), (2, 3)]
        assert again.tally.outcome()[0] == 3


@pytest.mark.parametrize("here", [13, 45, len(REPORTS)])
async def test_what_a_full_disk_refused_is_added_once(record, streams, here):
    streams.write(attempt := begun(streams, new_trial()), "reports", REPORTS[:here])
    streams.write_unwritten(attempt, {"reports": 13}, REPORTS[13:])
    record.journal.commit()
    assert [row.value for row in record.reader.reports(0, 1)] == [1, 2, 3]


async def test_a_value_that_never_arrived_is_noticed(record, streams):
    attempt = begun(streams, new_trial(function=True))
    outcome = {"sizes": {"reports": len(REPORTS), "result": 4, "stdout": 99}}
    for stream, data in [("reports", REPORTS), ("result", b"ab"), ("result", b"cd")]:
        assert streams.lacks_value(attempt, outcome)
        streams.write(attempt, stream, data)
    assert not streams.lacks_value(attempt, outcome)


async def test_a_machine_cannot_choose_a_files_name(record, streams):
    attempt = begun(streams, new_trial())
    before = set(record.folder.path.rglob("*"))
    for name in ("../../x", "stdout/../../x", "stdout\n", "result"):
        streams.write(attempt, name, b"x")
    assert set(record.folder.path.rglob("*")) == before
