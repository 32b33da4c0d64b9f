"""Means, their order, their noise and the front, against Optuna and SciPy."""

import random

import optuna
import pytest

from remotetrial.model.points import Criteria, is_within_noise, pareto_front, standings
from remotetrial.record.rows import TrialRow

SEEDS = Criteria("maximize", repeat={"seed": (0, 1, 2)})


def rows(*points):
    """Each point is its repeats' values, where a word is a state."""
    made = []
    for index, values in enumerate(points):
        for seed, value in enumerate(values):
            state, value = (value, None) if isinstance(value, str) else ("succeeded", value)
            parameters = {"x": index, "seed": seed}
            made.append(TrialRow(len(made), 1, parameters, index, state=state, value=value))
    return made


def test_the_mean_ranks_and_the_median_trial_stands_for_it():
    steady, lucky = standings(rows([0.99, 0.57, 0.6], [0.86, 0.84, 0.85]), SEEDS)
    assert (steady.parameters, steady.value, steady.median.number) == ({"x": 1}, 0.85, 5)
    assert (steady.std, lucky.value) == pytest.approx((0.01, 0.72))


@pytest.mark.parametrize(("goal", "median"), [("maximize", 2), ("minimize", 3)])
def test_of_two_in_the_middle_the_worse_is_the_median(goal, median):
    (point,) = standings(rows([1, 2, 3, 4]), Criteria(goal, repeat={"seed": range(4)}))
    assert point.median.value == median


@pytest.mark.parametrize("fate", ["failed", "pruned", "cancelled", "running", float("nan"), None])
def test_losing_a_repeat_never_moves_a_point_up(fate):
    rng = random.Random(0)
    for _ in range(200):
        points = [[rng.choice([rng.random()] * 5 + [fate]) for _ in range(3)] for _ in range(5)]

        def place(points=points):
            order = [each.parameters["x"] for each in standings(rows(*points), SEEDS)]
            return order.index(0) if 0 in order else 5

        before = place()
        points[0][rng.randrange(3)] = fate
        assert place() >= before


def test_a_point_says_what_became_of_its_missing_repeats():
    (point,) = standings(rows([0.9, "failed"]), SEEDS)
    assert "1 of 3 repeats, with 1 failed (trial 1) and 1 not finished" in point.shortfall()
    assert not Criteria("maximize", repeat=SEEDS.repeat, target=0.5).is_met_by(point)


def test_noise_is_welchs_test():
    stats, rng, verdicts = pytest.importorskip("scipy.stats"), random.Random(1), set()
    for _ in range(200):
        count = rng.choice([3, 5, 20])
        values = [[rng.gauss(mu, rng.uniform(0.5, 1)) for _ in range(count)] for mu in (0, 1.5)]
        criteria = Criteria("maximize", repeat={"seed": range(count)})
        chance = stats.ttest_ind(*values, equal_var=False).pvalue
        if not 0.025 < chance < 0.051:  # we round the degrees of freedom down
            assert is_within_noise(standings(rows(*values), criteria)) == (chance > 0.05)
            verdicts.add(chance > 0.05)
    assert len(verdicts) == 2


@pytest.mark.parametrize(("second", "is_noise"), [([1, 1, 1], True), ([0, 0, 0], False)])
def test_points_with_no_spread_differ_unless_they_are_equal(second, is_noise):
    assert is_within_noise(standings(rows([1, 1, 1], second), SEEDS)) == is_noise


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_front_is_optunas_best_trials(count):
    for seed in range(40):
        rng = random.Random(seed)
        goals = {f"m{at}": rng.choice(["maximize", "minimize"]) for at in range(count)}
        study, made = optuna.create_study(directions=list(goals.values())), []
        for number in range(40):
            metrics = {name: rng.randrange(3 + seed) for name in goals}  # with many ties
            study.add_trial(optuna.trial.create_trial(values=list(metrics.values())))
            fields = {"state": "succeeded", "value": metrics["m0"], "metrics": metrics}
            made.append(TrialRow(number, 1, {}, **fields))
        criteria = Criteria.of(goals, None, None)
        front = pareto_front(standings(made, criteria), criteria)
        assert {each.median.number for each in front} == {t.number for t in study.best_trials}
