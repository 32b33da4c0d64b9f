"""ASHA's and PBT's choices, with no machines."""

import heapq
import math

import pytest

from remotetrial.config import read_search
from remotetrial.search.asha import Asha
from remotetrial.search.layout import Layout
from remotetrial.search.parts import NoPoint
from remotetrial.search.pbt import Pbt


def source(kind, space, seed=0, **options):
    keys = {"search": {"name": kind.__name__, **options}, "goal": "minimize", "trials": 999}
    settings = read_search(space, {**keys, "resumable": True})[1]
    extra = {"compat": False} if kind is Pbt else {}
    return kind(Layout(settings.space), settings.sampler, "minimize", seed, **extra)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("resumes", "units"), [(True, 9), (False, 13)])
def test_nine_workers_finish_the_first_full_point_in_that_time(seed, resumes, units):
    asha = source(Asha, {"x": {"uniform": [0, 1]}}, seed, max_budget=9)
    now, running, count = 0, [], 0
    while True:
        while len(running) < 9:
            asha.begin(point := asha.take(count))
            budget, count = point.parameters["TRIAL_BUDGET"], count + 1
            had = budget // 3 if resumes else 0
            heapq.heappush(
                running, (now + budget - had, point.index, budget, point.parameters["x"])
            )
        now = running[0][0]
        while running and running[0][0] == now:
            _, index, budget, x = heapq.heappop(running)
            if budget == 9:
                assert now == units
                return
            asha.finish(index, "succeeded", x)


def test_asha_keeps_a_bounded_number_of_checkpoints_and_promotes_no_failure():
    asha = source(Asha, {"x": {"uniform": [0, 1]}})
    for index in range(900):
        asha.begin(point := asha.take(index))
        x = point.parameters["x"]
        assert point.parent is None or x > 0.1
        asha.finish(index, "succeeded" if x > 0.1 else "failed", x)
    assert len(asha.possible_parents()) == 28


SPACE = {
    "choice": ["a", "b", "c"],
    "int": {"int": [0, 9]},
    "flat": {"uniform": [0, 10]},
    "log": {"loguniform": [1e-5, 1]},
    "q": {"_type": "quniform", "_value": [0, 10, 2]},
    "normal": {"_type": "normal", "_value": [0, 5]},
}
PLACES = {
    "choice": ("abc".index, 1, 0, 2),
    "int": (int, 1, 0, 9),
    "flat": (float, 2, 0, 10),
    "log": (math.log10, 1, -5, 0),
    "q": (float, 2, 0, 10),
    "normal": (float, 1, -math.inf, math.inf),
}


@pytest.mark.parametrize("seed", range(20))
def test_pbts_worst_copy_the_best_and_move_one_step_as_in_nni(seed):
    pbt, first = source(Pbt, SPACE, seed, resample_probability=0), []
    for index in range(10):
        first.append(pbt.take(index))
        pbt.begin(first[-1])
    for index in range(10):
        assert pbt.take(10) is NoPoint.NOT_YET
        pbt.finish(index, "failed" if index == 9 else "succeeded", index)
    for index in range(10):
        pbt.begin(point := pbt.take(10 + index))
        if index < 8:
            assert point.parent == index
            assert point.parameters == {**first[index].parameters, "TRIAL_BUDGET": 2}
            continue
        assert point.parent in (0, 1)
        for name, (place, step, low, high) in PLACES.items():
            old = place(first[point.parent].parameters[name])
            ends = [
                pytest.approx(min(high, max(low, old + each)), abs=1e-6) for each in (-step, step)
            ]
            assert place(point.parameters[name]) in ends, name
