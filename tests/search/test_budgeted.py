import itertools
import statistics

import pytest

from remotetrial.errors import ConfigError
from remotetrial.model.space import FloatRange
from remotetrial.search import NoPoint, Point
from tests.search.driving import at_hand, explorer, journaled, parameters_of, run

LINE = {"x": FloatRange(0, 1)}
SERIAL = {"name": "hyperband", "R": 9, "exec_mode": "serial"}


def height(point):
    return point["x"]


def rounds(past):
    budgets = (point["TRIAL_BUDGET"] for point in parameters_of(past))
    return [(len(list(same)), budget) for budget, same in itertools.groupby(budgets)]


async def test_the_default_brackets_are_nnis_and_they_repeat(explore):
    past = await run(explore(LINE, "hyperband"), height, 70)
    assert rounds(past) == [
        *[(27, 2), (9, 6), (3, 20), (1, 60)],
        *[(12, 6), (4, 20), (1, 60)],
        *[(6, 20), (2 + 4, 60)],
        (1, 2),
    ]
    assert {type(point["TRIAL_BUDGET"]) for point in parameters_of(past)} == {int}


async def test_bohb_takes_its_brackets_from_the_two_budgets(explore):
    past = await run(explore(LINE, {"name": "bohb", "min_budget": 3, "max_budget": 27}), height, 18)
    assert rounds(past) == [(9, 3), (3, 9), (1, 27), (5, 9)]


@pytest.mark.parametrize("goal", ["minimize", "maximize"])
def test_a_round_waits_for_the_last_and_runs_its_best(goal):
    search = explorer(LINE, SERIAL, goal=goal)
    first = [point["x"] for point in at_hand(search)]
    ranked = sorted(first, reverse=goal == "maximize")
    for index, x in enumerate(first):
        assert search.draw_now() is NoPoint.NOT_YET
        search.finish(index, "failed" if x == ranked[0] else "succeeded", x)
    assert at_hand(search) == [{"x": x, "TRIAL_BUDGET": 3} for x in ranked[1:4]]


def test_parallel_mode_opens_a_bracket_rather_than_wait_and_promotes_first():
    search = explorer(LINE, {"name": "hyperband", "R": 9})
    points = at_hand(search, 10)
    assert [point["TRIAL_BUDGET"] for point in points] == [1] * 9 + [3]
    for index in range(9):
        search.finish(index, "succeeded", -index)
    assert search.draw_now().parameters == {"x": points[8]["x"], "TRIAL_BUDGET": 3}


async def test_hyperband_resumes_at_any_point_with_a_trial_still_running(explore):
    whole = await run(explore(LINE, SERIAL), height, 26)
    for cut in range(25):
        resumed = explore(LINE, SERIAL)
        resumed.restore([*whole[:cut], journaled(whole[cut].point, "running")])
        resumed.finish(cut, "succeeded", whole[cut].value)
        assert await run(resumed, height, 25 - cut) == whole[cut + 1 :]


@pytest.mark.parametrize("cut", [10, 13, 16])
async def test_a_point_that_is_retried_does_not_disturb_later_rounds(explore, cut):
    whole = await run(explore(LINE, SERIAL), height, 22)
    worst = max(whole[:9], key=lambda each: each.value)
    resumed = explore(LINE, SERIAL)
    resumed.restore(journaled(p.point, "waiting") if p is worst else p for p in whole[:cut])
    assert await run(resumed, height, 22 - cut) == whole[cut:]
    resumed.finish(worst.point.index, "succeeded", 0.0)
    assert isinstance(resumed.draw_now(), Point)


async def test_bohb_learns_and_keeps_what_it_learnt_over_a_resume(explore):
    bohb = {"name": "bohb", "max_budget": 9, "random_fraction": 0}
    past = await run(explore(LINE, bohb), height, 66)
    resumed = explore(LINE, bohb)
    resumed.restore(past)
    fresh = [(await resumed.draw()).parameters for _ in range(9)]
    assert await resumed.draw() is NoPoint.NOT_YET
    assert statistics.median(map(height, fresh)) < 0.2


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
async def test_bohb_draws_far_better_points_than_hyperband(explore, goal, sign):
    def distance(point):
        return sum((point[name] - 0.3) ** 2 for name in "abcd")

    async def new_points(sampler):
        search = explore(dict.fromkeys("abcd", FloatRange(0, 1)), sampler, goal=goal)
        past = await run(search, lambda point: sign * distance(point), 140)
        drawn = [each.point.parameters for each in past[70:] if each.point.memo[1] == 0]
        return statistics.median(map(distance, drawn))

    blind = await new_points({"name": "hyperband", "R": 27, "seed": 0})
    assert await new_points({"name": "bohb", "max_budget": 27, "seed": 0}) < blind / 2


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ({"name": "hyperband", "eta": 1}, "at least 2 for `eta`, not 1"),
        ({"name": "hyperband", "R": "many"}, "for `R`, not 'many'"),
        ({"name": "hyperband", "exec_mode": "x"}, "`parallelism` or `serial`"),
        ({"name": "bohb", "min_budget": 5}, "at least 5 for `max_budget`"),
        ({"name": "bohb", "random_fraction": 2}, "from 0 to 1"),
        ({"name": "bohb", "R": 2}, "no option `R`. Use one of eta, max_budget"),
    ],
)
def test_bad_options_are_refused(sampler, message):
    with pytest.raises(ConfigError, match=message):
        explorer(LINE, sampler)


def test_the_space_may_not_hold_the_budget():
    with pytest.raises(ConfigError, match="sets `TRIAL_BUDGET` itself"):
        explorer({"TRIAL_BUDGET": FloatRange(0, 1)}, "hyperband")
