from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from remotetrial.model.results import Event, Result
from remotetrial.model.status import SearchStatus, Status, TrialStatus
from remotetrial.ui.live.observer import Observer, Pace


def test_nothing_is_promised_before_a_trial_has_ended():
    assert Pace(began=0).left(10, [5.0], now=5) is None


@pytest.mark.parametrize(("unstarted", "left"), [(0, 10), (1, 11), (4, 20), (8, 30)])
def test_the_first_trial_to_end_gives_the_length_of_a_round(unstarted, left):
    pace = Pace(began=0)
    pace.add(0, 10)
    assert pace.left(unstarted, [0, 9, 9, 9], now=10) == left


def test_short_trials_are_judged_by_their_rate_with_the_gaps_between_them():
    pace = Pace(began=0)
    for second in range(100):
        pace.add(second, second + 0.01)
    assert pace.left(50, [], now=100) == 50


def test_a_trial_that_began_before_the_view_counts_with_its_whole_length():
    observer, ended = Observer(), datetime.now(UTC) + timedelta(seconds=1)
    times = {"started": ended - timedelta(hours=1), "ended": ended}
    result = Result(id="run-0", number=0, state="succeeded", parameters={}, **times)
    observer.hear(Event(kind="ended", trial=0, result=result))
    search = SearchStatus(
        name=None,
        counts=Counter(succeeded=1),
        total=3,
        elapsed=3600,
        duration=None,
        best=None,
        is_done=False,
        gave_up=False,
        error=None,
    )
    running = [TrialStatus(number=1, parameters={})]
    status = Status(
        search=search,
        machines=[],
        running=running,
        waiting="",
        has_attempts=True,
        is_stopping=False,
    )
    assert observer.scene("run", status).left == pytest.approx(2 * 3600)
