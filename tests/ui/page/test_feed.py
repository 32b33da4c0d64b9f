import math

from remotetrial.model.results import Report
from remotetrial.ui.page.cells import POINTS, curves, flatten
from remotetrial.ui.page.feed import CURVES, Feed

from .runs import Run


def test_only_trials_that_changed_are_sent_again(tmp_path):
    run = Run(tmp_path / "run")
    run.add({}, 1, curve=[1])
    running = run.add({}, state="running", curve=[1])
    run.journal.commit()
    feed = Feed(run.folder)
    first = feed.changes()
    assert len(first["trials"]) == 2
    assert feed.changes(first["revision"])["trials"] == []
    run.report(running, 1, 5)
    run.close()
    feed.changes()  # another tab
    (changed,) = feed.changes(first["revision"])["trials"]
    assert (changed["number"], changed["curves"]) == (1, [[None, (0, 1), (1, 5)]])


def test_a_large_run_sends_the_curves_of_the_best_the_running_and_a_spread(tmp_path):
    run = Run(tmp_path / "run", goal="minimize")
    for number in range(2000):
        state = "running" if number == 1001 else "succeeded"
        run.add({}, abs(number - 777), curve=[0], state=state)
    sent = {each["number"] for each in Feed(run.close()).changes()["trials"] if "curves" in each}
    assert len(sent) == CURVES
    assert sent >= {776, 777, 778, 1001, *range(0, 2000, 8)}


def test_a_machine_without_gpus_is_not_among_the_free_ones(tmp_path):
    run = Run(tmp_path / "run")
    run.add({}, 1, gpus=[])
    assert Feed(run.close()).changes()["run"]["freeGpus"] == []


def test_a_dead_dispatchers_status_is_not_shown(tmp_path):
    live = {"waiting": [{"trial": 0, "reason": "stale"}], "machines": []}
    run = Feed(Run(tmp_path / "run", state="running", live=live).close()).changes()["run"]
    assert (run["state"], run["waiting"]) == ("interrupted", [])


def test_a_long_curve_keeps_its_ends_and_spikes():
    spikes = {1234: 9.0, 1235: math.nan, 4321: -9.0}
    ((_, steps, values),) = curves([Report(step, spikes.get(step, 0.0)) for step in range(5000)])
    assert len(steps) <= POINTS and list(steps) == sorted(steps)
    assert {(0, 0), (1234, 9), (4321, -9), (4999, 0)} <= set(zip(steps, values, strict=True))


def test_nested_values_become_cells_and_none_is_lost():
    values = {"a.b": 1, "a": {"_name": "n", "b": True, "c": {}}, "d": None, "e": [1, "é"]}
    assert dict(flatten(values)) == {
        "a.b": 1,
        "a": "n",
        "a.b'": "true",
        "a.c": "{}",
        "d": "null",
        "e": '[1, "é"]',
    }
