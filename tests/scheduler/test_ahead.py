import pytest

from remotetrial.scheduler import (
    GpusRead,
    Limited,
    MachineRemoved,
    Paced,
    Promoted,
    Recall,
    Released,
    Request,
    SendAhead,
    SetAside,
    Start,
)
from tests.scheduler.rig import BOB, gpus, only, where


@pytest.fixture
def paced(rig):
    rig.machine("a", 2)
    rig.send(Paced("a", Request(), 1))
    return rig


def kinds(orders):
    return [type(order) for order in orders]


def hand_over(rig, old, new):
    return rig.send(Released(old.booking), Promoted(new.booking, old.places[0]))


def test_one_is_queued_for_each_that_runs_and_is_replaced_on_promotion(paced):
    orders = paced.want(1, 9)
    assert kinds(orders) == [Start, Start, SendAhead, SendAhead]
    assert kinds(hand_over(paced, orders[0], orders[2])) == [SendAhead]


def test_only_the_paced_shape_and_the_running_group_are_sent(paced):
    paced.want(1, 2)
    assert paced.want(2, 9, group=7) + paced.want(3, 9, gpus=1) == []


def test_at_the_concurrency_trials_are_sent_and_below_it_recalled(paced):
    paced.send(Limited(0, 2))
    orders = paced.want(1, 9)
    assert paced.send(Limited(0, 1)) == [Recall(each.booking) for each in orders[2:]]
    assert len(orders) == 4
    assert paced.send(*(Released(each.booking) for each in orders[2:])) == []


@pytest.mark.parametrize(
    "event",
    [
        GpusRead("a", gpus("a", [{}, {"busy": BOB}])),
        GpusRead("a", gpus("a", [{}, {"claimed_since": 1e9}])),
        GpusRead("a", gpus("a", [{}, {"fault": "it needs a reset"}])),
        GpusRead("a", None, "it hung"),
        SetAside("a", "a1", "quick failures"),
        SetAside("a", None, "its disk is full"),
        Paced("a", Request(), 0),
    ],
)
def test_a_slot_that_we_would_not_take_again_is_not_handed_over(paced, event):
    sent = only(SendAhead, paced.want(1, 9))
    orders = paced.send(event)
    assert only(Recall, orders) == [Recall(each.booking) for each in sent]
    orders += paced.send(*(Released(each.booking) for each in sent))
    assert only(SendAhead, orders) == []


def test_each_free_slot_recalls_one_trial_when_no_demand_is_left(paced):
    last = paced.want(1, 4)[-1]
    paced.machine("b", 1)
    assert paced.send() == [Recall(last.booking)]
    assert paced.read("b", 1) == []
    paced.apply(Released(last.booking))
    orders = paced.want(2, urgent=True)
    assert (kinds(orders), where(orders)) == ([Start], ["b0"])


def test_a_free_slot_goes_to_a_waiting_demand_without_a_recall(paced):
    paced.want(1, 9)
    paced.machine("b", 1)
    assert kinds(paced.send()) == [Start]


def test_a_recall_that_came_too_late_still_books_the_slot(paced):
    first, _, queued, _ = paced.want(1, 4)
    paced.send(Paced("a", Request(), 0))
    hand_over(paced, first, queued)
    assert paced.want(2) == []
    assert where(paced.send(Released(queued.booking))) == ["a0"]


def test_nothing_is_sent_past_an_earlier_demand(paced):
    first, second, third, fourth = paced.want(1, 4)
    assert paced.want(2, gpus=2) + paced.want(3, 9) == []
    assert hand_over(paced, first, third) == []
    assert hand_over(paced, second, fourth) == []
    assert paced.send(Released(third.booking)) == []
    assert where(paced.send(Released(fourth.booking))) == ["a0+a1"]


def test_a_removed_machine_takes_its_queue_along(paced):
    orders = paced.want(1, 4)
    paced.machine("b", 1)
    assert paced.send(MachineRemoved("a"), *(Released(each.booking) for each in orders)) == []
