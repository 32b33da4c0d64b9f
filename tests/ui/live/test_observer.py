import pytest

from remotetrial.ui.live.observer import Pace


def test_nothing_is_promised_before_a_trial_has_ended():
    assert Pace().left(10, [5.0], now=5) is None


@pytest.mark.parametrize(("unstarted", "left"), [(0, 10), (1, 11), (4, 20), (8, 30)])
def test_the_first_trial_to_end_gives_the_length_of_a_round(unstarted, left):
    pace = Pace()
    pace.add(0, 10)
    assert pace.left(unstarted, [0, 9, 9, 9], now=10) == left


def test_short_trials_are_judged_by_their_rate_with_the_gaps_between_them():
    pace = Pace()
    for second in range(100):
        pace.add(second, second + 0.01)
    assert pace.left(50, [], now=100) == 50
