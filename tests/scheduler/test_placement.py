import pytest

from remotetrial.model.gpus import Holder
from remotetrial.scheduler import (
    GpusRead,
    Limited,
    MachineDown,
    MachineRemoved,
    MachineUp,
    Place,
    Prepared,
    Released,
    Request,
    SetAside,
)
from tests.scheduler.rig import BOB, GB, gpus, where


def test_spreads_over_gpus_and_machines_before_doubling_up(rig):
    rig.machine("a", 2, trials_per_gpu=2)
    rig.machine("b", 1, trials_per_gpu=2)
    assert where(rig.want(1, 10)) == ["a0", "b0", "a1", "b0", "a0", "a1"]
    assert where(rig.end("a1")) == ["a1"]


def test_trials_without_gpus_run_together_in_one_environment(rig):
    """NNI ran these one by one: https://github.com/microsoft/nni/issues/3905"""
    rig.machine("a", 1, cores=2)
    rig.send(Prepared("a", "e"), Limited(0, 4))
    assert where(rig.want(1, 20, gpus=0, environment="e")) == ["a"] * 4


def test_the_next_trial_does_not_wait_for_a_reading(rig):
    """The other half of that report: trials waited for hours beside an idle GPU."""
    rig.machine("a", 1, trials_per_gpu=4)
    assert len(where(rig.want(1, 20))) == 4
    assert where(rig.read("a", [{"memory_used_mib": 20 * GB, "utilization": 100}])) == []
    assert where(rig.end()) == ["a0"]


@pytest.mark.parametrize(
    ("fields", "settings", "asked", "trials", "cap"),
    [
        ({}, {}, {}, 1, 1),
        ({}, {"trials_per_gpu": 3}, {}, 3, 3),
        ({}, {"trials_per_gpu": 3}, {"alone": True}, 1, 1),
        ({}, {"trials_per_gpu": 3, "slots": 2}, {}, 2, 3),
        ({}, {"trials_per_gpu": 9}, {"cpus": 3}, 2, 9),
        ({"exclusive": True}, {"trials_per_gpu": 3}, {}, 1, 1),
        ({}, {}, {"gpu_memory": 7 * GB}, 3, None),
        ({}, {"trials_per_gpu": 2}, {"gpu_memory": 7 * GB}, 2, 2),
        ({"outside_mib": 4 * GB}, {}, {"gpu_memory": 7 * GB}, 2, None),
        ({"memory_total_mib": None}, {}, {"gpu_memory": 7 * GB}, 1, 1),
        ({"memory_total_mib": None}, {"trials_per_gpu": 5}, {"gpu_memory": 7 * GB}, 5, 5),
        ({"holders": (Holder(user="al", pid=1, cap=4),)}, {"trials_per_gpu": 3}, {}, 2, 3),
        ({"holders": (Holder(user="al", pid=1, cap=2),)}, {"trials_per_gpu": 9}, {}, 1, 9),
        (
            {"holders": (Holder(user="al", pid=1, memory_mib=11 * GB),)},
            {},
            {"gpu_memory": 7 * GB},
            1,
            None,
        ),
        ({"busy": BOB}, {}, {}, 0, None),
        ({"busy": BOB}, {"use_active_gpu": True}, {}, 1, 1),
        ({"busy": BOB, "exclusive": True}, {"use_active_gpu": True}, {}, 0, None),
        ({"fault": "it needs a reset"}, {"use_active_gpu": True}, {}, 0, None),
    ],
)
def test_how_many_trials_one_gpu_takes(rig, fields, settings, asked, trials, cap):
    rig.machine("a", [fields], **settings)
    rig.want(1, 50, **asked)
    assert [start.places for start in rig.running.values()] == [
        (Place("a", ("a0",), cap),)
    ] * trials


def test_nothing_joins_a_trial_that_runs_alone(rig):
    rig.machine("a", 1, trials_per_gpu=4)
    rig.want(1, alone=True)
    assert where(rig.want(2, 9)) == []
    assert where(rig.end()) == ["a0"] * 4


def test_open_gpus_means_one_where_there_are_any(rig):
    rig.machine("cpu", 0, cores=2)
    rig.machine("a", 1)
    assert where(rig.want(1, 9)) == ["a0", "cpu", "cpu"]


def test_trials_without_gpus_spread_and_stop_at_the_cores(rig):
    rig.machine("a", None, cores=2)
    rig.machine("b", None, cores=2, slots=3)
    assert where(rig.want(1, 9, gpus=0)) == ["a", "b", "a", "b", "b"]


def test_gpu_indices_and_leave_free(rig):
    rig.machine("a", 4, gpu_indices=[1, 3], leave_free=2)
    rig.machine("b", [{"busy": BOB}, {}, {}], leave_free=1, trials_per_gpu=2)
    assert sorted(where(rig.want(1, 9))) == ["a1", "a3", "b1", "b1"]


def test_idle_gpus_come_before_an_outsiders(rig):
    rig.machine("a", [{"busy": BOB}, {}], use_active_gpu=True)
    assert where(rig.want(1, 2)) == ["a1", "a0"]


def test_several_gpus_are_of_one_model_where_they_can_be(rig):
    rig.machine("a", [{"name": "T4"}, {"name": "A100"}, {"name": "V100"}, {"name": "A100"}])
    assert where(rig.want(1, 2, gpus=2)) == ["a1+a3", "a0+a2"]


def test_memory_takes_the_smallest_gpu_that_fits(rig):
    rig.machine("a", [{"memory_total_mib": 80 * GB}])
    rig.machine("b", [{"memory_total_mib": size * GB} for size in (48, 8, 16)])
    assert where(rig.want(1, gpu_memory=10 * GB)) == ["b2"]
    assert where(rig.want(2, gpu_memory=75 * GB)) == ["a0"]


def test_nodes_are_distinct_machines_all_or_none(rig):
    rig.machine("a", 4)
    rig.machine("b", 1)
    assert where(rig.want(1, 2, nodes=2)) == ["a0+b0"]
    assert where(rig.end()) == ["a0+b0"]


def test_concurrency_of_groups_and_of_the_run(rig):
    rig.machine("a", 8)
    rig.send(Limited(None, 5), Limited(1, 2))
    assert len(where(rig.want(1, 9, group=1))) == 2
    assert len(where(rig.want(2, 9, group=2))) == 3
    assert len(where(rig.send(Limited(None, None)))) == 3


def test_a_group_at_a_late_limit_does_not_hold_up_another(rig):
    rig.machine("a", [{"busy": BOB}] * 3)
    for demand, group in enumerate([1, 1, 2]):
        rig.want(demand, group=group)
    rig.send(Limited(1, 1))
    assert [start.demand for start in rig.read("a", 3)[:2]] == [0, 2]


def test_a_machine_needs_its_link_its_environment_and_a_reading(rig):
    rig.machine("a", None)
    assert where(rig.want(1, 9, environment="e")) == []
    assert where(rig.send(Prepared("a", "e"))) == []
    assert where(rig.read("a", 1)) == ["a0"]
    assert where(rig.send(MachineDown("a", "timed out")) + rig.end()) == []
    assert where(rig.send(MachineUp("a", 8))) == []
    assert where(rig.send(Prepared("a", "e"))) == ["a0"]


def test_a_failed_probe_is_not_a_machine_without_gpus(rig):
    rig.machine("a", 1)
    rig.send(GpusRead("a", None, "driver mismatch"))
    assert where(rig.want(1)) == []
    assert where(rig.want(2, gpus=0)) == ["a"]
    assert where(rig.read("a", 1)) == ["a0"]


def test_set_aside_and_taken_back(rig):
    rig.machine("a", 2)
    rig.machine("b", 1)
    rig.send(SetAside("a", "a0", "3 quick failures"), SetAside("b", None, "its disk is full"))
    assert where(rig.want(1, 9)) == ["a1"]
    assert where(rig.send(SetAside("a", "a0", None), SetAside("b", None, None))) == ["b0", "a0"]


def test_prefer_holds_only_while_that_machine_fits(rig):
    rig.machine("a", 2)
    rig.machine("b", 1)
    assert where(rig.want(1, 2, prefer="b")) == ["b0", "a0"]


def test_only_waits_for_its_machine_unless_that_can_never_hold_it(rig):
    rig.machine("a", 2)
    rig.machine("b", [{"busy": BOB}])
    assert where(rig.want(1, only="b")) == []
    assert where(rig.send(MachineDown("b", "gone", hopeless=True))) == ["a0"]


def test_avoid_holds_unless_nothing_else_ever_fits(rig):
    rig.machine("a", 2)
    rig.machine("b", [{"busy": BOB}])
    assert where(rig.want(1, avoid={"a0"})) == ["a1"]
    assert where(rig.want(2, avoid={"a"})) == []
    assert where(rig.send(MachineDown("b", "gone", hopeless=True))) == ["a0"]


def test_an_adopted_trial_counts_before_its_machine_is_read(rig):
    rig.machine("a", None)
    booking = rig.adopt(0, Request(), (Place("a", ("a0",), 1),))
    rig.want(1, 9)
    assert where(rig.read("a", 2)) == ["a1"]
    assert where(rig.send(Released(booking))) == ["a0"]


def test_a_removed_machine_frees_its_share_of_the_concurrency_once(rig):
    rig.machine("a", 1)
    rig.machine("b", 3)
    rig.send(Limited(None, 1))
    [start] = rig.want(1, 9)
    assert where(rig.send(MachineRemoved("a"))) == ["b0"]
    assert rig.send(Released(start.booking), GpusRead("a", gpus("a", 1))) == []


@pytest.mark.parametrize(
    ("asked", "trials"),
    [
        ({}, 2 * 2 + 3),
        ({"gpus": 2}, 2 + 1),
        ({"gpus": 0}, 8 + 4),
        ({"gpus": 0, "cpus": 3}, 2 + 1),
        ({"gpu_memory": 7 * GB}, 2 * 2 + 3 * 3),
        ({"nodes": 2}, 3),
        ({"gpus": 5}, 0),
    ],
)
def test_capacity_is_what_placement_reaches(rig, asked, trials):
    rig.machine("a", [{}, {}, {"fault": "lost"}], trials_per_gpu=2)
    rig.machine("b", 4, cores=4, leave_free=1)
    rig.machine("c", 4)
    rig.send(MachineDown("c", "timed out"))
    assert rig.capacity(Request(**asked)) == trials
    assert len(where(rig.want(1, 99, **asked))) == trials
    assert rig.capacity(Request(**asked)) == trials
