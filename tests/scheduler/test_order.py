from random import Random

import pytest

from remotetrial.scheduler import Released
from tests.scheduler.rig import BOB, GB, Rig, served, where


def drain(rig, trials):
    return [demand for _ in range(trials) for demand in served(rig.end())]


def test_urgent_first_then_by_age_whatever_the_shape(rig):
    rig.machine("a", 1)
    rig.want(0)
    rig.want(1)
    rig.want(2, gpus=1)
    rig.want(3)
    rig.want(4, urgent=True)
    rig.want(1)
    assert drain(rig, 4) == [4, 1, 2, 3]


def test_a_withdrawn_demand_never_starts(rig):
    rig.machine("a", 1)
    for demand in range(3):
        rig.want(demand)
    rig.want(1, 0)
    assert drain(rig, 2) == [2]


def test_searches_take_turns_with_each_other_and_with_a_long_queue(rig):
    rig.machine("a", 1)
    for demand in range(50):
        rig.want(demand)
    rig.want(100, 99)
    rig.want(200, 99)
    assert drain(rig, 7) == [1, 100, 200, 2, 100, 200, 3]


def test_one_machine_is_kept_and_the_rest_is_back_filled(rig):
    rig.machine("a", 2)
    rig.machine("b", 2)
    rig.want(1, 99)
    rig.want(2, gpus=2)
    assert where(rig.end("b0")) == ["b0"]
    assert where(rig.end("a0")) == []
    assert "a GPUs 0-1: kept for an earlier, larger trial" in rig.why(1)
    assert not rig.blocked(1)
    assert where(rig.end("b1")) == ["b1"]
    assert where(rig.end("a1")) == ["a0+a1"]


def test_nothing_is_kept_behind_an_outsider(rig):
    rig.machine("a", 2)
    rig.want(1)
    rig.want(2, gpus=2)
    assert where(rig.want(3, 9)) == []
    assert where(rig.read("a", [{"busy": BOB}, {}])) == ["a1"]


def test_a_withdrawn_demand_keeps_nothing(rig):
    rig.machine("a", 2)
    rig.want(1)
    rig.want(2, gpus=2)
    rig.want(3)
    assert where(rig.want(2, 0)) == ["a1"]


def test_cores_that_the_large_trial_will_not_need_are_back_filled(rig):
    rig.machine("a", 2, cores=8)
    rig.want(1, cpus=4)
    rig.want(2, gpus=2, cpus=6)
    assert where(rig.want(3, 9, gpus=0, cpus=1)) == ["a", "a"]
    assert where(rig.end("a0")) == ["a0+a1"]


def test_unreserved_memory_of_our_own_trial_is_waited_out(rig):
    rig.machine("a", 1, trials_per_gpu=3)
    rig.want(1, gpu_memory=GB)
    rig.read("a", [{"outside_mib": 10 * GB}])
    rig.want(2, gpu_memory=20 * GB)
    assert where(rig.want(3, 9, gpu_memory=GB)) == []
    assert where(rig.end()) == []
    assert served(rig.read("a", 1))[0] == 2


@pytest.mark.parametrize("as_search", [False, True])
@pytest.mark.parametrize(
    ("settings", "small", "large"),
    [
        ({}, {}, {"gpus": 4}),
        ({}, {}, {"gpus": 2, "nodes": 3}),
        ({"trials_per_gpu": 3}, {}, {"alone": True}),
        ({"trials_per_gpu": 2, "leave_free": 1}, {}, {"gpus": 3, "alone": True}),
        ({"slots": 4}, {"gpus": 0}, {"gpus": 1, "nodes": 2}),
        ({}, {"gpu_memory": 5 * GB}, {"gpu_memory": 22 * GB}),
        ({}, {"gpu_memory": 5 * GB}, {}),
        ({}, {"gpus": 0, "cpus": 1}, {"gpus": 0, "cpus": 8}),
        ({}, {"gpus": 0}, {"gpus": 0, "nodes": 3}),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_large_trial_starts_once_those_before_it_have_ended(
    settings, small, large, as_search, seed
):
    rig, random = Rig(), Random(seed)
    for name in "abc":
        rig.machine(name, 4, **settings)
    rig.want(1, 10**6, **small)
    rig.want(2, 9 if as_search else 1, **large)
    started = served(rig.end())  # the search was there first, and has one more turn
    before = set(rig.running)
    while 2 not in started:
        assert before & set(rig.running)
        started = served(rig.send(Released(random.choice(list(rig.running)))))
