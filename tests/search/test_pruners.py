import math
import random
import warnings
from importlib.util import find_spec

import optuna
import pytest
from optuna import pruners

from remotetrial.errors import ConfigError
from remotetrial.model.space import FloatRange
from tests.search.driving import journaled
from tests.support.needs import need

LINE = {"x": FloatRange(0, 1)}


async def play(search, reports):
    """Runs one trial, which reports until it is told to stop."""
    point, sent = await search.draw(), []
    for step, value in enumerate(reports):
        sent.append((step, value))
        if await search.should_prune(point.index, step, value):
            search.finish(point.index, "pruned", None)
            return journaled(point, "pruned", None, sent)
    search.finish(point.index, "succeeded", reports[-1])
    return journaled(point, "succeeded", reports[-1], sent)


def curves():
    rng = random.Random(0)
    levels = [rng.random() for _ in range(24)]
    return [[level + 0.3 * rng.random() for _ in range(9)] for level in levels]


def by_optuna(pruner, goal):
    study = optuna.create_study(study_name="7", direction=goal, pruner=pruner)
    for curve in curves():
        trial = study.ask()
        for step, value in enumerate(curve):
            trial.report(value, step)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curve[-1])
    return [len(trial.intermediate_values) for trial in study.trials]


@pytest.mark.parametrize("goal", ["minimize", "maximize"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("median", lambda: pruners.MedianPruner(n_warmup_steps=1)),
        ({"name": "median", "n_warmup_steps": 0}, pruners.MedianPruner),
        (
            {"name": "percentile", "percentile": 25},
            lambda: pruners.PercentilePruner(25, n_warmup_steps=1),
        ),
        ("hyperband", pruners.HyperbandPruner),
        ("successivehalving", pruners.SuccessiveHalvingPruner),
        ({"name": "threshold", "upper": 0.8}, lambda: pruners.ThresholdPruner(upper=0.8)),
        ("wilcoxon", pruners.WilcoxonPruner),
        (
            {"name": "patient", "patience": 1, "wrapped_pruner": "median"},
            lambda: pruners.PatientPruner(pruners.MedianPruner(), patience=1),
        ),
    ],
)
async def test_verdicts_are_optunas_own_even_across_a_resume(explore, ours, theirs, goal):
    if ours == "wilcoxon":
        need("scipy", find_spec("scipy"), "pip install scipy")
    with warnings.catch_warnings(action="ignore"):
        expected = by_optuna(theirs(), goal)
    first, second = (
        explore(LINE, {"name": "random", "seed": 7}, pruner=ours, goal=goal) for _ in range(2)
    )
    past = [await play(first, curve) for curve in curves()[:12]]
    second.restore(past)
    past += [await play(second, curve) for curve in curves()[12:]]
    assert [len(each.reports) for each in past] == expected
    assert min(expected) < 9


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
@pytest.mark.parametrize(
    ("succeeded", "start_step", "reports", "stops_after"),
    [
        ([], 0, [0, 0], None),
        ([[5, 5]], 0, [4, 9], 1),  # one trial is enough
        ([[5, 5]], 0, [5, 5], None),  # a tie goes on
        ([[2, 8, 8]], 0, [5, 0, 0], 3),  # its best against the means 2, 5 and 6
        ([[2], [6]], 0, [2], None),  # the more lenient middle
        ([[2], [4], [6]], 0, [3], 1),
        ([[5, 5, 5]], 2, [0, 0, 0], 2),
        ([[5]], 2, [0, 0, 0], None),  # no trial got as far
        ([[5]], 0, [math.nan], 1),
    ],
)
async def test_medianstop_is_nnis_rule(
    explore, goal, sign, succeeded, start_step, reports, stops_after
):
    pruner = {"name": "medianstop", "start_step": start_step}
    earlier, search = (explore(LINE, "random", pruner=pruner, goal=goal) for _ in range(2))
    endings = [("succeeded", each) for each in succeeded] + [("failed", [99]), ("pruned", [99])]
    search.restore(
        journaled(earlier.draw_now(), state, None, enumerate(sign * value for value in values))
        for state, values in endings
    )
    trial = await play(search, [sign * value for value in reports])
    assert (len(trial.reports) if trial.state == "pruned" else None) == stops_after


@pytest.mark.parametrize(
    ("pruner", "compat", "stopped_at"),
    [
        ("median", False, 1),
        ({"name": "median", "n_warmup_steps": 0}, False, 0),
        ({"name": "median", "interval_steps": 3}, False, 3),
        ({"name": "median", "interval_steps": 3, "n_warmup_steps": 2}, False, 2),
        ({"name": "percentile", "percentile": 25}, False, 1),
        ("medianstop", False, 1),
        ({"name": "medianstop", "start_step": 0}, False, 0),
        ("medianstop", True, 0),
        ("successivehalving", False, 1),
        ({"name": "hyperband", "max_resource": 2}, False, 1),
        ("wilcoxon", False, 3),
        ({"name": "patient", "patience": 0, "wrapped_pruner": "median"}, False, 1),
        ({"name": "threshold", "upper": 5}, False, 0),
    ],
)
async def test_step_0_is_judged_only_on_request(explore, pruner, compat, stopped_at):
    if pruner == "wilcoxon":
        need("scipy", find_spec("scipy"), "pip install scipy")
    search = explore(LINE, "random", pruner=pruner, compat=compat)
    for _ in range(5):
        await play(search, [1.0] * 6)
    weak = await play(search, [6.0, 7.0, 8.0, 9.0, 10.0, 11.0])
    assert (weak.state, weak.reports[-1][0]) == ("pruned", stopped_at)


@pytest.mark.parametrize("pruner", ["median", "medianstop"])
async def test_the_best_setting_may_start_worst(explore, pruner):
    search = explore(LINE, "random", pruner=pruner)
    for _ in range(5):
        await play(search, [4.1, 3.0, 2.5])
    assert (await play(search, [4.3, 2.0, 1.5])).state == "succeeded"


async def test_a_trial_that_was_running_keeps_its_reports_over_a_resume(explore):
    pruner = {"name": "median", "n_startup_trials": 1}
    first, resumed = (explore(LINE, "random", pruner=pruner) for _ in range(2))
    past = [await play(first, [5, 5])]
    past += [journaled(first.draw_now(), "running", None, [(0, best)]) for best in (1, 9)]
    resumed.restore(past)
    assert [await resumed.should_prune(index, 1, 9) for index in (1, 2)] == [False, True]


async def test_old_trials_stop_counting(explore):
    search = explore(LINE, "random", pruner="median")
    for value in [0.0] * 600 + [9.0] * 300:
        point = search.draw_now()
        await search.should_prune(point.index, 1, value)
        search.finish(point.index, "succeeded", value)
    assert (await play(search, [5.0, 5.0])).state == "succeeded"


@pytest.mark.parametrize(
    "pruner",
    [
        {"name": "median", "n_startup_trials": 520},
        {
            "name": "patient",
            "patience": 0,
            "wrapped_pruner": {"name": "median", "n_min_trials": 520},
        },
    ],
)
async def test_a_pruner_remembers_as_many_trials_as_it_waits_for(explore, pruner):
    earlier, search = explore(LINE, "random"), explore(LINE, "random", pruner=pruner)
    reports = [(0, 0.0), (1, 0.0)]
    search.restore(journaled(earlier.draw_now(), "succeeded", 0.0, reports) for _ in range(530))
    assert (await play(search, [5.0, 6.0])).state == "pruned"


@pytest.mark.parametrize(
    ("pruner", "message"),
    [
        ("medain", "`pruner`: unknown name `medain`; did you mean `median`"),
        ("percentile", "needs a value of type `float` for `percentile`"),
        ("threshold", "Either lower or upper"),
        ({"name": "median", "n_warmup_steps": "3"}, "for `n_warmup_steps`, not '3'"),
        ({"name": "hyperband", "reduction_factor": 1}, "Optuna's hyperband failed"),
        ({"name": "patient", "patience": 1, "wrapped_pruner": 3}, "one of Optuna's pruners"),
    ],
)
async def test_check_finds_a_bad_pruner(explore, pruner, message):
    with pytest.raises(ConfigError, match=message):
        await explore(LINE, "random", pruner=pruner).check()
