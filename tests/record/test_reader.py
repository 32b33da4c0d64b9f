import pytest

from remotetrial.errors import ConfigError
from remotetrial.model.results import Report
from remotetrial.record.rows import ReportRow, TrialRow


def test_a_running_run_without_a_dispatcher_is_interrupted(folder, reader):
    with folder.locked():
        assert reader.state() == "running"
    assert reader.state() == "interrupted"


@pytest.mark.parametrize(("goal", "best"), [("maximize", 1), ("minimize", 3), (None, None)])
def test_the_best_is_the_latest_searchs_earliest_best_success(journal, reader, goal, best):
    journal.save_group(0, {"search": {"goal": goal}})
    journal.save_group(1, {"search": None})
    for number, value in enumerate([9, 10, 10.0, 1e-5, None]):
        journal.save_trial(TrialRow(number, 0, {}, state="succeeded", value=value))
    journal.save_trial(TrialRow(5, 0, {}, state="pruned", value=99))
    journal.save_trial(TrialRow(6, 1, {}, state="succeeded", value=-99))
    journal.commit()
    assert getattr(reader.best(), "number", None) == best


def test_trials_are_listed_and_counted_across_pages(journal, reader):
    for number in range(2500):
        state = "failed" if number % 5 else "waiting"
        journal.save_trial(TrialRow(number, number % 2, {}, state=state))
    journal.commit()
    assert [row.number for row in reader.trials()] == list(range(2500))
    assert [row.number for row in reader.trials(0, "waiting")] == list(range(0, 2500, 10))
    assert {state: n for state, n in reader.counts(1).items() if n} == {
        "waiting": 250,
        "failed": 1000,
    }


def test_a_result_has_the_last_attempts_reports_less_the_final_one(journal, reader):
    journal.save_trial(TrialRow(0, 0, {}, attempts=2, started=0.0))
    journal.add_report(ReportRow(0, 1, 5, 0, 0.1, None))
    journal.add_report(ReportRow(0, 2, 5, 0, 0.2, None))
    journal.add_report(ReportRow(0, 2, 9, 1, 0.3, None, final=True))
    journal.commit()
    result = reader.result(0)
    assert result.intermediate == (Report(0, 0.2),)
    assert result.started.isoformat() == "1970-01-01T00:00:00+00:00"


@pytest.mark.parametrize("number", [1, -1, 2**70])
def test_an_unknown_trial_names_those_there_are(journal, reader, number):
    journal.save_trial(TrialRow(0, 0, {}))
    journal.commit()
    with pytest.raises(ConfigError, match=f"no trial {number}. Its trials are 0 to 0"):
        reader.trial(number)


@pytest.mark.parametrize(("state", "undrawn"), [("running", 3), ("stopped", 3), ("failed", 0)])
def test_a_trial_drawn_since_the_last_status_is_not_counted_twice(journal, reader, state, undrawn):
    journal.meta.state = state
    journal.meta.live = {"undrawn": 5, "next_number": 0}
    for number in range(2):
        journal.save_trial(TrialRow(number, 0, {}))
    journal.commit()
    assert reader.undrawn() == undrawn


def test_without_a_search_the_best_is_the_latest_studys(journal, reader):
    for group, goal in enumerate(["maximize", "minimize"]):
        journal.save_group(group, {"search": None, "study": [f"study {group}", goal]})
    for number, (group, value) in enumerate([(0, -9), (1, 2), (1, -1.5), (1, {"loss": -7})]):
        journal.save_trial(TrialRow(number, group, {}, state="succeeded", value=value))
    journal.commit()
    assert reader.best().number == 2
