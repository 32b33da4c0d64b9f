"""Work is counted in calls, which unlike seconds do not depend on the computer."""

import sys

import pytest

from remotetrial.model.gpus import Holder
from remotetrial.scheduler import Began, Paced, Request, Wanted
from tests.scheduler.rig import BOB, GB, Rig, where

SHAPES = [Request(), Request(gpu_memory=20 * GB), Request(gpus=4)]


def calls(action):
    made = 0

    def count(frame, event, argument):
        nonlocal made
        made += event in ("call", "c_call")

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(before)
    return made


def cost_of_turnover(machines=10, waiting=2000, finished=0):
    rig = Rig()
    held = {"holders": (Holder(user="al", pid=1, cap=1),)}
    for n in range(machines):
        rig.machine(f"m{n}-", [{}, {}, {"busy": BOB}, held])
    for n in range(waiting):
        rig.apply(Wanted(demand=n, group=n, request=SHAPES[n % 3]))
    rig.send()

    def turn_over(trials):
        for _ in range(trials):
            start = rig.end()[0]
            rig.send(Began(start.booking))

    turn_over(finished)
    return calls(lambda: turn_over(20))


@pytest.mark.parametrize("more", [{"machines": 300}, {"waiting": 30_000}, {"finished": 500}])
def test_a_decision_costs_the_same_in_a_larger_run(more):
    assert cost_of_turnover(**more) < 1.2 * cost_of_turnover()


def test_submitting_one_trial_at_a_time_does_not_scan_the_machines():
    def cost(machines):
        rig = Rig()
        for n in range(machines):
            rig.machine(f"m{n}-", 1)
            rig.apply(Paced(f"m{n}-", Request(), 1))
        rig.want(0)
        return calls(lambda: where(rig.end() + rig.want(1)))

    assert cost(300) < 1.2 * cost(10)


def test_deciding_again_is_free(rig):
    rig.machine("a", 1)
    rig.want(1, 9)
    assert calls(lambda: rig.decide(0)) < 5
