import asyncio
import gc
import itertools
import math
import statistics
import sys
from importlib.util import find_spec

import optuna
import pytest

from remotetrial.errors import ConfigError
from remotetrial.model.space import Choice, FloatRange, IntRange
from remotetrial.search import NoPoint, Point, guided
from remotetrial.search.studies import learner
from tests.search.driving import at_hand, journaled, parameters_of, run, texts
from tests.support.needs import need

PLANE = {"x": FloatRange(-5, 5), "y": FloatRange(1e-4, 1e4, log=True)}
PACKAGES = {"cmaes": ["cmaes"], "qmc": ["scipy"], "gp": ["scipy", "torch"]}


def bowl(point):
    return (point["x"] - 2) ** 2 + (math.log10(point["y"]) + 1) ** 2


def need_packages(sampler):
    for package in PACKAGES.get(sampler, ()):
        need(package, find_spec(package), f"pip install {package}")


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
async def test_tpe_beats_random(explore, goal, sign):
    async def best(name, seed):
        search = explore(PLANE, {"name": name, "seed": seed}, goal=goal)
        return min(map(bowl, parameters_of(await run(search, lambda p: sign * bowl(p), 60))))

    tpe = [await best("tpe", seed) for seed in range(6)]
    random = [await best("random", seed) for seed in range(6)]
    assert statistics.median(tpe) < statistics.median(random) / 3


@pytest.mark.parametrize("name", ["tpe", "cmaes", "qmc", "nsgaii", "nsgaiii", "bohb"])
async def test_a_seed_makes_a_search_of_one_trial_at_a_time_reproducible(explore, name):
    need_packages(name)

    async def points(seed, label):
        search = explore(PLANE, {"name": name, "seed": seed}, label=label)
        return parameters_of(await run(search, bowl, 25))

    assert await points(1, "a") == await points(1, "b") != await points(2, "a")


async def test_gp_runs_by_name(explore):
    need_packages("gp")
    points = parameters_of(await run(explore(PLANE, "gp"), bowl, 12))
    assert len(set(texts(points))) == 12


@pytest.mark.parametrize(
    "sampler",
    [{"name": "cmaes"}, {"name": "qmc"}, {"name": "nsgaii", "population_size": 4}],
    ids=lambda sampler: sampler["name"],
)
async def test_samplers_with_state_carry_on_exactly_after_a_resume(explore, sampler):
    need_packages(sampler["name"])
    sampler = {**sampler, "seed": 0}  # or points would be drawn ahead, by the clock
    whole = await run(explore(PLANE, sampler), bowl, 24)
    resumed = explore(PLANE, sampler)
    resumed.restore(whole[:15])
    rest = parameters_of(await run(resumed, bowl, 9))
    assert rest == [pytest.approx(point) for point in parameters_of(whole[15:])]


async def test_resumed_tpe_uses_its_history_and_repeats_nothing(explore):
    past = await run(explore(PLANE, "tpe"), bowl, 60)
    resumed = explore(PLANE, "tpe")
    resumed.restore([*past[:-1], journaled(past[-1].point, "running")])
    resumed.finish(59, "succeeded", past[-1].value)
    more = await run(resumed, bowl, 10)
    assert [each.point.index for each in more] == list(range(60, 70))
    assert len(set(texts(parameters_of(past + more)))) == 70
    at_random = statistics.median(each.value for each in past[:10])
    assert statistics.median(each.value for each in more) < at_random / 4


async def test_start_up_points_are_at_hand_until_enough_results_are_in(explore):
    search = explore(PLANE, {"name": "tpe", "n_startup_trials": 2})
    assert len(at_hand(search, 100)) == 100
    useless = [("failed", 1.0), ("succeeded", None), ("succeeded", math.nan), ("cancelled", None)]
    for index, ending in enumerate([*useless, ("succeeded", -math.inf), ("succeeded", 1.0)]):
        search.finish(index, *ending)
    assert search.draw_now().index == 100
    search.finish(6, "pruned", None)
    assert search.draw_now() is None
    assert (await search.draw()).index == 101


@pytest.mark.parametrize("compat", [True, False])
async def test_tpe_tries_every_point_before_any_is_repeated(explore, compat):
    space = {"a": IntRange(1, 8), "b": Choice(("p", "q", None))}
    first = await run(explore(space, "tpe", compat=compat), lambda p: p["a"], 15)
    search = explore(space, "tpe", compat=compat)
    search.restore(first)
    points = texts(parameters_of(first + await run(search, lambda p: p["a"], 15)))
    assert len(set(points[:24])) == 24
    assert (len(points), search.size) == ((24, 24) if compat else (30, None))


async def test_nni_tpe_ends_within_its_start_up_on_a_small_space(explore):
    search = explore({"a": Choice((1, 2, 3))}, "tpe", compat=True)
    assert sorted(point["a"] for point in at_hand(search)) == [1, 2, 3]
    assert await search.draw() is NoPoint.EXHAUSTED


async def test_tpe_learns_from_the_last_report_of_pruned_trials(explore):
    search = explore(PLANE, {"name": "tpe", "seed": 0}, pruner="nop")
    values = []
    for _ in range(60):
        point = await search.draw()
        values.append(bowl(point.parameters))
        await search.should_prune(point.index, 0, values[-1])
        search.finish(point.index, "pruned", None)
    assert statistics.median(values[-20:]) < statistics.median(values[:10]) / 4


async def test_a_cancelled_draw_loses_no_point_and_waiters_share_none(explore):
    search = explore(PLANE, "nsgaii")
    waiting = asyncio.create_task(search.draw())
    await asyncio.sleep(0)
    waiting.cancel()
    points = await asyncio.gather(*(search.draw() for _ in range(4)))
    assert sorted(point.index for point in points) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("seconds", "at_once", "seed", "ahead"),
    [(1e-6, 2, 0, True), (1e-6, 1, None, True), (1e-6, 1, 0, False), (3600, 2, None, False)],
)
async def test_points_are_drawn_ahead_for_short_trials_only(
    explore, monkeypatch, seconds, at_once, seed, ahead
):
    monkeypatch.setattr(guided, "monotonic", itertools.count(0, seconds).__next__)
    search = explore(PLANE, {"name": "tpe", "seed": seed})
    for _ in range(12):
        for point in [await search.draw() for _ in range(at_once)]:
            search.finish(point.index, "succeeded", bowl(point.parameters))
    await search.check()  # waits behind every draw that was ordered
    assert isinstance(search.draw_now(), Point) == ahead


async def test_tpe_keeps_its_latest_and_its_best_trials_only(explore):
    def held():
        gc.collect()
        return [each for each in gc.get_objects() if type(each) is optuna.trial.FrozenTrial]

    earlier = held()
    points = at_hand(explore(PLANE, "random"), 2000)
    search = explore(PLANE, "tpe")
    search.restore(journaled(Point(i, p), "succeeded", bowl(p)) for i, p in enumerate(points))
    await search.check()
    kept = {trial.number for trial in held() if not any(trial is each for each in earlier)}
    older = sorted(range(2000 - learner.LATEST), key=lambda index: bowl(points[index]))
    assert kept == {*older[: learner.BEST], *range(2000 - learner.LATEST, 2000)}


async def test_a_start_up_longer_than_the_history_still_ends(explore):
    start_up = learner.LATEST + learner.BEST + 10
    search = explore(PLANE, {"name": "tpe", "n_startup_trials": start_up, "seed": 0})
    values = [each.value for each in await run(search, bowl, start_up + 20)]
    assert statistics.median(values[start_up:]) < statistics.median(values[:start_up]) / 4


@pytest.mark.parametrize("name", ["nsgaii", "nsgaiii"])
async def test_a_resume_survives_points_that_never_reached_the_journal(explore, name):
    sampler = {"name": name, "population_size": 4, "seed": 0}
    past = await run(explore(PLANE, sampler), bowl, 14)
    resumed = explore(PLANE, sampler)
    resumed.restore(past[:3] + past[9:])
    assert [each.point.index for each in await run(resumed, bowl, 10)] == list(range(14, 24))


async def test_cmaes_starts_at_x0_given_as_parameters(explore):
    need_packages("cmaes")
    search = explore(PLANE, {"name": "cmaes", "x0": {"x": 4, "y": 100}, "sigma0": 1e-4})
    point = (await run(search, bowl, 3))[-1].point
    assert point.parameters == pytest.approx({"x": 4, "y": 100}, rel=0.02)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ({"name": "tep"}, "unknown name `tep`; did you mean `tpe`"),
        ({"name": "zzz"}, "Use one of bohb, bruteforce, cmaes, gp, grid, hyperband"),
        ({"name": "tpe", "multivarate": True}, "no option `multivarate`; did you mean `multiva"),
        ({"name": "tpe", "gamma": 0.25}, "needs a value of type `Callable.* for `gamma`, not 0.25"),
        ({"name": "tpe", "n_ei_candidates": 0}, "`search`: Optuna's tpe failed with"),
        ({"name": "nsgaii", "population_size": 1}, "`population_size` must be greater"),
        ({"name": "partialfixed"}, "needs a value .* for `fixed_params`"),
    ],
)
async def test_check_finds_bad_options_before_the_first_result(explore, sampler, message):
    with pytest.raises(ConfigError, match=message):
        await explore(PLANE, sampler).check()


async def test_a_missing_package_is_named_by_check_and_by_draw(explore, monkeypatch):
    monkeypatch.setitem(sys.modules, "cmaes", None)
    search = explore(PLANE, "cmaes")
    for call in (search.check, search.draw, search.draw):
        with pytest.raises(ConfigError, match="Run `pip install cmaes`"):
            await call()


async def test_a_draw_that_waits_ends_when_the_search_is_closed(explore):
    search = explore(PLANE, "nsgaii")
    waiting = asyncio.create_task(search.draw())
    await asyncio.sleep(0)
    await search.aclose()
    assert await waiting is NoPoint.EXHAUSTED
