"""A machine that is alone prunes as the dispatcher would have."""

import json
import random

import pytest

from remotetrial.runner.reserve.pruning import Curve, Judge
from tests.search.test_pruners import LINE, play

PRUNERS = [
    "median",
    {"name": "median", "n_warmup_steps": 0, "n_startup_trials": 2},
    {"name": "median", "n_warmup_steps": 2, "interval_steps": 3, "n_min_trials": 6},
    {"name": "percentile", "percentile": 25},
    {"name": "threshold", "lower": 0.2, "upper": 1.0},
    "medianstop",
    {"name": "medianstop", "start_step": 3},
]


def curves(count):
    rng = random.Random(1)
    levels = [rng.random() for _ in range(count)]
    return [[level + 0.3 * rng.random() for _ in range(rng.choice([6, 9]))] for level in levels]


def play_alone(judge, path, values):
    """Says how many reports the trial made, and whether it was stopped."""
    path.write_text("")
    curve = Curve(str(path), {"summary": "last", "metric": None}, judge.rule["sign"])
    for step, value in enumerate(values):
        with path.open("a") as file:
            print(json.dumps({"value": value}), file=file)
        assert list(curve.grow()) == [step]
        if judge.is_weak(curve):
            return step + 1, "pruned"
    judge.learn(curve)
    return len(values), "succeeded"


@pytest.mark.parametrize("left_after", [0, 3, 20])
@pytest.mark.parametrize("goal", ["minimize", "maximize"])
@pytest.mark.parametrize("pruner", PRUNERS, ids=str)
async def test_a_lone_machine_gives_the_same_verdicts(explore, tmp_path, pruner, goal, left_after):
    search = explore(LINE, "random", pruner=pruner, goal=goal)
    for curve in curves(45)[:left_after]:
        await play(search, curve)
    judge = Judge(json.loads(json.dumps(await search.prune_rule())))
    later = curves(45)[left_after:]
    alone = [play_alone(judge, tmp_path / "reports", curve) for curve in later]
    connected = [await play(search, curve) for curve in later]
    assert alone == [(len(each.reports), each.state) for each in connected]
    assert "pruned" in {state for _, state in alone}


async def test_a_long_history_is_thinned_and_keeps_its_median(explore, tmp_path):
    search = explore(LINE, "random", pruner={"name": "median", "n_startup_trials": 200})
    for level in range(200):
        await play(search, [level] * 3)
    rule = await search.prune_rule()
    assert max(len(losses) for _, _, losses in rule["known"]) < 40
    states = [play_alone(Judge(rule), tmp_path / "reports", [level] * 3)[1] for level in (98, 102)]
    assert states == ["succeeded", "pruned"]
