"""What samplers hear under `repeat`, with several objectives, and from `warm_start`."""

import contextlib
import statistics

import pytest

from benchmarks.repeats import CASES, hits
from remotetrial.config import read_search
from remotetrial.search import NoPoint, Point, WarmStart, explorer_for
from remotetrial.search.layout import Layout
from remotetrial.search.studies.learner import BEST, LATEST, Learner
from tests.search.driving import at_hand, journaled

UNIT = {"x": {"uniform": [0, 1]}}
WIDE = dict.fromkeys("xyzw", UNIT["x"])  # the genetic samplers draw one parameter anew each time
SEEDS = {"seed": [0, 1, 2]}


def settings(space, **keys):
    return read_search(space, {"goal": "minimize", "trials": 10**6, **keys})[1]


def make(space, *, known=None, growths=0, **keys):
    """`known` holds pairs of parameters and a value."""
    given = settings(space, **keys)
    lessons = [{"run": "old", "trial": 0, "parameters": p, "values": [v]} for p, v in known or ()]
    warm = WarmStart(lessons, given) if known else None
    options = {"compat": False, "label": "test", "notify": pytest.fail}
    return explorer_for(given, warm=warm, growths=growths, **options)


async def run(search, objective, limit):
    """`objective` gives a value, several, or None to fail."""
    drawn = []
    async with contextlib.aclosing(search):
        while len(drawn) < limit and isinstance(point := await search.draw(), Point):
            found = objective(point.parameters)
            value, *others = found if isinstance(found, tuple) else [found]
            state = "failed" if value is None else "succeeded"
            search.finish(search.key(point.index, point.parameters), state, value, others)
            drawn.append(point.parameters)
    return drawn


def middle(points):
    return statistics.median(each["x"] for each in points)


async def test_the_sampler_follows_the_mean_and_not_one_seed():
    def objective(given):  # the first and the last seed alone point the other way
        return 5 * given["x"] if given["seed"] == 1 else -given["x"]

    drawn = await run(make(UNIT, search={"name": "tpe", "seed": 0}, repeat=SEEDS), objective, 120)
    assert [each["seed"] for each in drawn] == [0, 1, 2] * 40
    assert middle(drawn[60:]) < 0.2


async def test_a_failed_repeat_does_not_promote_its_point():
    def objective(given):
        return None if (given["x"], given["seed"]) == (0, 2) else given["x"]

    search = make({"x": [0, 1, 2]}, search={"name": "asha", "max_budget": 3}, repeat=SEEDS)
    drawn = await run(search, objective, 99)
    assert drawn[9:] == [{"x": 1, "TRIAL_BUDGET": 3, "seed": seed} for seed in range(3)]


async def test_after_a_resume_each_missing_repeat_comes_once():
    past = [
        journaled(Point(0, {"x": 0, "seed": 0}), "succeeded", 1),
        journaled(Point(0, {"x": 0, "seed": 2}), "running"),
    ]
    search = make({"x": [0, 1, 2]}, repeat=SEEDS)
    search.restore(past, [Point(1, {"x": 1, "seed": 1})])
    left = [(each["x"], each["seed"]) for each in at_hand(search)]
    assert left == [(0, 1), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2)]


async def test_a_pruner_judges_each_repeat_by_its_own_reports():
    search = make({"x": [0]}, repeat=SEEDS, pruner="medianstop")
    first, second, third = (search.key(0, each) for each in at_hand(search))
    assert not await search.should_prune(first, 1, 5)
    search.finish(first, "succeeded", 5)
    assert [await search.should_prune(k, 1, v) for k, v in ((second, 1), (third, 9))] == [0, 1]


@pytest.mark.parametrize(
    "sampler",
    [
        {"name": "tpe"},
        {"name": "nsgaii", "population_size": 10},
        {"name": "nsgaiii", "population_size": 10},
    ],
)
@pytest.mark.parametrize("goal", ["minimize", "maximize"])
async def test_samplers_learn_from_the_second_objective(sampler, goal):
    late = []
    for seed in range(5):  # Optuna 4's TPE learns slowly, so one search shows too little
        search = make(WIDE, search={**sampler, "seed": seed}, goal={"a": "minimize", "b": goal})
        late += (await run(search, lambda given: (1.0, given["x"]), 60))[40:]
    assert middle(late) < 0.35 if goal == "minimize" else middle(late) > 0.65


def test_a_long_search_of_two_objectives_remembers_both_ends_of_its_front():
    given = settings(UNIT, search="tpe")
    learner = Learner(Layout(given.space), given.sampler, "minimize", 0, ["minimize"])
    for index in range(1000):
        learner.adopt(index, {"x": 0.5})
        first, second = {3: (0, 50), 7: (9999, -1)}.get(index, (1 + index % 97, 1 + index % 89))
        learner.tell(index, "succeeded", first, None, [second])
    assert {3, 7} <= learner._window.trials.keys()
    assert len(learner._window.trials) <= LATEST + 2 * BEST


async def test_a_grown_grid_gives_only_its_new_points():
    old = at_hand(make({"a": [1, 2], "b": [1, 2]}), 3)
    search = make({"a": [0, 1, 2], "b": [1, 2, 3]}, growths=1)
    search.restore([journaled(Point(at, each), "succeeded", 0) for at, each in enumerate(old)])
    assert sorted((each["a"], each["b"]) for each in old + at_hand(search)) == [
        (a, b) for a in (0, 1, 2) for b in (1, 2, 3)
    ]
    assert search.size == 9


@pytest.mark.parametrize("sampler", [{"name": "tpe"}, {"name": "nsgaii", "population_size": 5}])
async def test_a_warm_sampler_starts_where_the_others_ended(sampler):
    known = [(each, each["x"]) for each in at_hand(make(WIDE, search="random"), 40)]
    known += [({"x": 7.0}, -9), ({"y": 1}, -9)]  # not of this space
    search = make(WIDE, search={**sampler, "seed": 0}, known=known)
    assert middle(await run(search, lambda given: given["x"], 8)) < 0.3


@pytest.mark.parametrize("name", ["grid", "bruteforce", "random", "tpe", "nsgaii"])
async def test_a_finished_point_is_not_run_again(name):
    known = [({"x": x}, x) for x in (0, 1.0, 3, 9)]
    drawn = await run(make({"x": [0, 1, 2, 3]}, search=name, known=known), lambda _: 0, 3)
    assert drawn == [{"x": 2}] * (1 if name in ("grid", "bruteforce") else 3)
    search = make({"x": [0, 3]}, search=name, known=known)
    async with contextlib.aclosing(search):
        assert await search.draw() is NoPoint.EXHAUSTED


async def test_the_same_seed_goes_on_past_the_finished_points():
    keys = {"search": {"name": "random", "seed": 3}}
    whole = at_hand(make(UNIT, **keys), 310)
    assert at_hand(make(UNIT, known=[(each, 0) for each in whole[:300]], **keys), 10) == whole[300:]


async def test_a_point_is_finished_only_with_every_repeat():
    known = [({"x": x, "seed": seed}, 0) for x in (0, 1) for seed in range(3 - x)]
    search = make({"x": [0, 1]}, repeat=SEEDS, known=known)
    assert (search.size, {each["x"] for each in at_hand(search)}) == (1, {1})


async def test_repeats_find_the_truly_best_point_more_often():
    one, lucky, mean = [await hits("grid", case) for case in CASES]
    assert mean > max(one, lucky) + 10
