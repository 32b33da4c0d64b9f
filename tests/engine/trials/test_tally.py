import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.config.settings import EnvironmentSettings, SearchSettings, TrialSettings
from remotetrial.engine.groups import GroupSpec
from remotetrial.engine.trials.tally import Tally
from remotetrial.runner.metrics.intake import Thinner

numbers = st.integers(-5, 5) | st.sampled_from([math.nan, math.inf])
values = numbers | st.dictionaries(st.sampled_from(["loss", "other"]), numbers, min_size=1)
reports = st.lists(st.fixed_dictionaries({"value": values}, optional={"final": st.just(True)}))
summaries = st.sampled_from([("minimize", "best"), ("maximize", "best"), (None, "last")])


def spec_of(goal=None, summary="last", metric="loss"):
    search = SearchSettings(goal=goal, metric=metric)
    return GroupSpec(
        trial=TrialSettings(summary=summary), environment=EnvironmentSettings(), search=search
    )


def tallied(sent, *settings, **keys):
    tally = Tally.of(spec_of(*settings, **keys))
    return tally, [tally.add({"step": at, **each}, 0, 1, at)[0] for at, each in enumerate(sent)]


@pytest.mark.parametrize(
    ("sent", "last", "lowest"),
    [
        ([], None, None),
        ([3, 1, 2], 2, 1),
        ([1, math.nan], None, 1),
        ([{"loss": 1}, {"loss": 2}, {"other": 0}], 2, 1),
    ],
)
def test_last_and_best(sent, last, lowest):
    sent = [{"value": each} for each in sent]
    assert tallied(sent)[0].outcome()[0] == last
    assert tallied(sent, "minimize", "best")[0].outcome()[0] == lowest
    assert tallied([{"value": 7, "final": True}, *sent], "minimize", "best")[0].outcome()[0] == 7


@pytest.mark.parametrize(
    ("sent", "source", "metric", "value", "is_doubted"),
    [
        ([{"a": 1}], "call", None, 1, False),
        ([{"a": 1, "b": 2}], "call", None, None, False),
        ([{"default": 3, "b": 2}], "call", None, 3, False),
        ([{"loss": 1}, {"acc": 2}], "log", None, None, False),
        ([{"loss": 1}, {"acc": 2}], "events", None, None, False),
        ([{"loss": 1}, {"acc": 2}], "call", None, 2, True),
        ([{"loss": 1}, 5], "call", None, 5, False),
        ([5, {"loss": 1}], "log", None, 5, False),
        ([{"seed": 42, "test": {"f1": 1}, "test.f1": 1}], "file", None, None, False),
        ([{"seed": 42, "test": {"f1": 1}, "test.f1": 1}], "call", None, 42, True),
        ([{"ACC": 1}], "file", "acc", 1, False),
        ([{"acc": 2}, {"ACC": 1}], "file", "acc", 2, False),
        ([{"Acc": 2, "ACC": 1}], "file", "acc", None, False),
        ([{"acc": 2}, 5], "log", "acc", 2, False),
        ([5], "log", "acc", 5, False),
    ],
)
def test_the_number_that_counts(sent, source, metric, value, is_doubted):
    tally, _ = tallied([{"value": each, "source": source} for each in sent], metric=metric)
    assert (tally.outcome()[0], bool(tally.doubt())) == (value, is_doubted)


def test_a_final_report_needs_no_metric_to_outrank_other_names():
    tally, _ = tallied([{"value": {"loss": 1}}, {"value": {"acc": 2}, "final": True}], metric=None)
    assert (tally.outcome()[0], tally.doubt()) == (2, None)


def test_the_file_outranks_the_log_whichever_was_read_last():
    sent = [{"value": {"loss": 0.123}, "source": "file"}, {"value": {"loss": 0.1}, "source": "log"}]
    assert tallied(sent)[0].outcome()[0] == tallied(sent[::-1])[0].outcome()[0] == 0.123


def test_the_best_step_brings_its_other_metrics_from_reports_of_their_own():
    pairs = [(1, "acc", 5), (1, "loss", 1), (1, "f1", 6), (2, "acc", 7), (2, "loss", 2)]
    sent = [{"value": {name: number}, "step": step} for step, name, number in pairs]
    assert tallied(sent, "minimize", "best")[0].outcome() == (1, {"acc": 5, "loss": 1, "f1": 6})


@given(reports, summaries)
def test_a_resumed_run_reaches_the_same_value(sent, summary):
    live, rows = tallied(sent, *summary)
    assert Tally.of(spec_of(*summary), rows).outcome() == live.outcome()


@given(reports, summaries, st.integers(1, 20))
def test_thinning_keeps_the_value(sent, summary, every):
    thinner, kept = Thinner(0), []
    for at, report in enumerate(sent, 1):
        thinner.add(report)
        kept += thinner.take() if at % every == 0 else []
    kept += thinner.take()
    assert tallied(kept, *summary)[0].outcome() == tallied(sent, *summary)[0].outcome()
