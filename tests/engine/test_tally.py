import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.engine.tally import Tally, finite, is_number, pick
from remotetrial.record.rows import ReportRow
from remotetrial.runner.thinning import Thinner

numbers = st.integers(-5, 5) | st.sampled_from([math.nan, math.inf])
values = numbers | st.dictionaries(st.sampled_from(["loss", "other"]), numbers, min_size=1)
reports = st.lists(st.fixed_dictionaries({"value": values}, optional={"final": st.just(True)}))
summaries = st.sampled_from([("minimize", "best"), ("maximize", "best"), (None, "last")])


def tallied(sent, goal=None, summary="last"):
    tally, rows = Tally(goal, summary), []
    for at, report in enumerate(sent):
        value, number = report["value"], pick(report["value"], "loss")
        metrics = None if is_number(value) else finite(value)
        rows.append(ReportRow(0, 1, at, at, finite(number), metrics, "final" in report))
        tally.add(rows[-1], "odd" if number is not None and finite(number) is None else None)
    return tally, rows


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
    ("value", "metric", "number"),
    [({"a": 1}, None, 1), ({"a": 1, "b": 2}, None, None), ({"default": 3, "b": 2}, None, 3)],
)
def test_the_number_that_counts(value, metric, number):
    assert pick(value, metric) == number


@given(reports, summaries)
def test_a_resumed_run_reaches_the_same_value(sent, summary):
    live, rows = tallied(sent, *summary)
    resumed = Tally(*summary)
    for row in rows:
        resumed.restore(row, "loss")
    assert resumed.outcome() == live.outcome()


@given(reports, summaries, st.integers(1, 20))
def test_thinning_keeps_the_value(sent, summary, every):
    thinner, kept = Thinner(0), []
    for at, report in enumerate(sent, 1):
        thinner.add(report)
        kept += thinner.take() if at % every == 0 else []
    kept += thinner.take()
    assert tallied(kept, *summary)[0].outcome() == tallied(sent, *summary)[0].outcome()
