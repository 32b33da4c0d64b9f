import pytest

from remotetrial.model.gpus import Holder
from remotetrial.model.machine import Machine
from remotetrial.scheduler import (
    Elastic,
    GpusRead,
    Limited,
    MachineDown,
    MachineSet,
    Prepared,
    Refuse,
    Request,
    SetAside,
    Watch,
)
from tests.scheduler.rig import BOB, GB, only


def test_why_names_machine_gpu_holder_and_key(rig):
    rig.machine("a", [{}, {"busy": BOB}, {"holders": (Holder(user="al", pid=77, cap=1),)}])
    rig.want(1, 2)
    assert rig.why(1) == (
        "a GPU 1: in use by bob's process 4242 (python). "
        "a GPU 2: held by al's trial (process 77), and the cap is 1 per GPU. "
        "a GPU 0: running 1 trial of this run, and the cap is 1 per GPU. "
        "To change that, set `use_active_gpu: true` or raise `trials_per_gpu`."
    )
    assert rig.blocked(1)


def test_why_stays_short_with_a_hundred_machines(rig):
    for n in range(100):
        rig.machine(f"m{n}-", [{"busy": f"bob's process {n}{i}"} for i in range(4)] + [{}] * 4)
    rig.want(1, 999)
    assert len(rig.why(1)) < 400
    assert "And 397 more reasons on 100 machines" in rig.why(1)


def test_equal_reasons_are_told_once(rig):
    for name in "abcde":
        rig.machine(name, 2)
    rig.want(1, 99)
    assert "a GPUs 0-1, b GPUs 0-1, c GPUs 0-1 and 2 more machines: running 10 trials" in rig.why(1)
    assert not rig.blocked(1)


@pytest.mark.parametrize(
    ("settings", "asked", "running", "words"),
    [
        ({}, {}, 8, "a GPUs 0-3, b GPUs 0-3: running 8 trials, and the cap is 1 per GPU."),
        ({}, {"gpus": 2}, 4, "running 4 trials, and the cap is 1 per GPU."),
        ({}, {"gpus": 4, "nodes": 2}, 1, "running 1 trial, and"),
        ({"trials_per_gpu": 3}, {}, 24, "running 24 trials, and the cap is 3 per GPU."),
        ({"slots": 2}, {}, 4, "a, b: each runs 2 trials, and `slots` is 2."),
        ({"leave_free": 1}, {}, 6, "a GPUs 0-2, b GPUs 0-2: running 6 trials"),
    ],
)
def test_a_full_queue_reads_as_normal_with_true_counts(rig, settings, asked, running, words):
    for name in "ab":
        rig.machine(name, 4, **settings)
    rig.want(1, 99, **asked)
    assert rig.why(1).startswith(f"Queued behind this run's {running} running trial")
    assert words in rig.why(1)
    assert "For more at once, " in rig.why(1)
    assert not rig.blocked(1)


@pytest.mark.parametrize(
    ("described", "settings", "events", "words", "blocked", "watched"),
    [
        ([{}, {"busy": BOB}], {}, [Limited(0, 1)], "`concurrency` is 1", False, False),
        ([{}, {"busy": BOB}], {"slots": 1}, [], "`slots` is 1", False, False),
        (2, {"gpu_indices": [0]}, [], "a GPU 0: running 1 trial", False, False),
        (2, {"leave_free": 1}, [], "a GPU 1: `leave_free` keeps 1 idle GPU", False, False),
        ([{}, {"busy": BOB}], {"leave_free": 1}, [], "a GPU 0: `leave_free`", True, True),
        ([{}, {"fault": "it needs a reset"}], {}, [], "a GPU 1: it needs a reset", True, False),
        (1, {}, [MachineDown("a", "no route")], "a: no route", True, False),
        (1, {}, [SetAside("a", None, "disk full")], "a: set aside: disk full", True, False),
        (1, {}, [GpusRead("a", None, "it hung")], "cannot be read: it hung", True, True),
        (None, {}, [], "have not been read yet", True, True),
        (1, {}, [Elastic("login", 2, 4, None, "Priority")], "login: Priority", True, False),
    ],
)
def test_what_a_wait_is_put_down_to(rig, described, settings, events, words, blocked, watched):
    rig.machine("a", described, **settings)
    rig.send(*events)
    orders = rig.want(1, 9)
    assert words in rig.why(1)
    assert rig.blocked(1) == blocked
    assert only(Watch, orders) == [Watch("a", True)] * watched


def test_a_watch_is_sent_on_change_only(rig):
    rig.machine("a", [{"busy": BOB}])
    assert rig.want(1) == [Watch("a", True)]
    assert rig.want(2, gpu_memory=GB) + rig.read("a", [{"busy": "al"}]) + rig.want(1, 0) == []
    assert rig.want(2, 0) == [Watch("a", False)]
    assert (rig.why(2), rig.blocked(2)) == ("", False)


def test_gpu_obstacle_needs_no_demand(rig):
    rig.machine("a", [{}, {"busy": BOB}, {}], gpu_indices=[0, 1])
    rig.machine("b", [{}, {"fault": "it is lost"}], leave_free=1)
    assert [rig.gpu_obstacle(uuid[0], uuid) for uuid in ("a0", "a1", "a2", "b0", "b1")] == [
        None,
        f"in use by {BOB}",
        "not in `gpu_indices`",
        "`leave_free` keeps 1 idle GPU for other people",
        "it is lost",
    ]


@pytest.mark.parametrize(
    ("described", "settings", "asked", "words", "fix"),
    [
        (1, {}, {"gpus": 2}, "need 2 GPUs, but it has 1", "lower `gpus`"),
        (0, {}, {"gpus": 1}, "need 1 GPU, but it has none", "lower `gpus`"),
        (0, {}, {"gpu_memory": GB}, "need 1 GPU, but it has none", "remove `gpu_memory`"),
        (2, {"gpu_indices": [5]}, {}, "`gpu_indices` allows 0 of its 2", "widen `gpu_indices`"),
        (2, {"leave_free": 1}, {"gpus": 2}, "keeps 1 of its 2 idle", "lower `leave_free`"),
        (1, {}, {"cpus": 9}, "need 9 cores, but it has 8", "lower `cpus`"),
        (
            [{"memory_total_mib": 24564}],
            {},
            {"gpu_memory": 24 * GB},
            "with 24 GiB (24576 MiB), but its largest has 24 GiB (24564 MiB)",
            "lower `gpu_memory`",
        ),
    ],
)
def test_too_large_is_refused_with_numbers_and_fix(rig, described, settings, asked, words, fix):
    rig.machine("a", described, **settings)
    [refusal] = rig.want(1, 5, **asked)
    assert refusal.too_large
    assert words in refusal.reason
    assert fix in refusal.reason
    assert words in rig.misfit("a", Request(**asked))
    assert rig.misfit("a", Request(gpus=0)) is None
    assert rig.why(1) == ""


def test_too_few_machines_for_the_nodes(rig):
    rig.machine("a", 1)
    [refusal] = rig.want(1, nodes=2)
    assert refusal.too_large
    assert "need 2 machines, but 1 can hold them" in refusal.reason


def test_a_refusal_waits_until_every_machine_is_known(rig):
    rig.machine("a", 1)
    rig.send(MachineDown("a", "timed out"), MachineSet("b", Machine("b")))
    assert rig.want(1, gpus=2) + rig.want(2, gpus=2) == []
    refusals = rig.send(MachineDown("b", "no such host", hopeless=True))
    assert [(each.demand, each.too_large) for each in refusals] == [(1, True), (2, True)]


def test_no_usable_machine_lists_each_cause(rig):
    for name in "abcde":
        rig.machine(name, None if name == "d" else 1)
    rig.send(
        MachineDown("a", "permission denied", hopeless=True),
        SetAside("b", None, "every trial fails", hopeless=True),
        Prepared("c", "e", "`setup` failed"),
        GpusRead("d", None, "driver mismatch", hopeless=True),
        SetAside("e", "e0", "it computes wrongly", hopeless=True),
    )
    reason = (
        "No machine could be used. d: its GPUs cannot be read: driver mismatch. "
        "a: permission denied. b: set aside: every trial fails. c: `setup` failed. "
        "e GPU 0: set aside: it computes wrongly. "
        "To change that, set `gpus: 0` to run without a GPU."
    )
    assert rig.want(1, environment="e") == [Refuse(1, reason, too_large=False)]


def test_losing_the_only_large_machine_is_not_the_requests_fault(rig):
    rig.machine("a", 1)
    rig.machine("b", 2)
    rig.send(MachineDown("b", "gone", hopeless=True))
    assert not rig.want(1, gpus=2)[0].too_large


def test_no_machines_at_all(rig):
    assert rig.want(1) == [
        Refuse(1, "There is no machine to run on. Add one to `machines`.", False)
    ]


def test_machines_that_can_still_come_put_off_a_refusal(rig):
    rig.send(Elastic("login", 2, 4, None, "job 7 is pending (Priority)"))
    assert rig.want(1, gpus=4, nodes=2, cpus=64) == []
    assert "login: job 7 is pending (Priority)" in rig.why(1)
    [wide], [tall] = rig.want(2, nodes=3), rig.want(3, gpus=8)
    assert wide.too_large
    assert tall.too_large
    assert "need 8 GPUs, but its jobs have 4" in tall.reason
    [refusal] = rig.send(Elastic("login", 0, 4, None, "invalid partition"))
    assert (refusal.demand, refusal.too_large) == (1, False)
    assert "login: invalid partition" in refusal.reason
