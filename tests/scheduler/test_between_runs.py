from random import Random

import pytest

from remotetrial.model.gpus import Holder
from remotetrial.scheduler import Began, Claim, GpusRead, Limited, Released, Start
from tests.scheduler.rig import BOB, Rig, gpus, only, where

HELD = {"holders": (Holder(user="al", pid=77, cap=1),)}


def test_claims_what_other_runs_hold_and_starts_with_the_same_since(rig):
    rig.machine("a", [HELD, {"busy": BOB}, HELD, HELD], gpu_indices=[0, 1, 2])
    assert only(Claim, rig.want(1)) == [Claim("a", ("a0", "a2"), 100)]
    assert rig.read("a", [HELD, {"busy": "eve"}, HELD, HELD]) == []
    start, claim, _ = rig.read("a", [{}, {"busy": BOB}, HELD, HELD])
    assert (start.since, claim) == (100, Claim("a", (), None))


def test_the_older_claim_wins(rig):
    rig.machine("a", [{"claimed_since": 99}])
    assert where(rig.want(1)) == []
    assert "waited longer" in rig.why(1)
    assert where(rig.read("a", [{"claimed_since": 101}])) == ["a0"]


def test_a_claim_from_a_clock_that_is_ahead_yields_at_once(rig):
    rig.machine("a", [{"claimed_since": 5000}])
    assert [start.since for start in only(Start, rig.want(1))] == [100]


def test_a_lost_race_keeps_our_place_and_beginning_gives_it_up(rig):
    rig.machine("a", [HELD, HELD])
    rig.want(1)
    [start] = only(Start, rig.read("a", [{}, HELD]))
    rig.apply(GpusRead("a", gpus("a", [HELD, HELD])))
    rig.apply(Released(start.booking))
    assert only(Claim, rig.want(1, 2, urgent=True)) == [Claim("a", ("a0", "a1"), 100)]
    [start] = only(Start, rig.read("a", [{}, HELD]))
    assert rig.send(Began(start.booking)) == [Claim("a", ("a1",), 104)]


def test_back_filling_does_not_cost_a_large_trial_its_place(rig):
    rig.machine("a", [HELD, {}])
    rig.machine("b", 1)
    assert only(Claim, rig.want(1, gpus=2)) == [Claim("a", ("a0", "a1"), 100)]
    [start] = rig.want(2)
    assert rig.send(Began(start.booking)) == []


def test_nothing_is_claimed_that_would_not_let_the_trial_start(rig):
    rig.machine("a", [HELD, {"busy": BOB}])
    assert only(Claim, rig.want(1, gpus=2)) == []
    rig.send(Limited(5, 1))
    rig.want(2, group=5, gpus=0)
    assert only(Claim, rig.want(3, group=5)) == []
    rig.machine("b", [{}, HELD], slots=1)
    rig.apply(GpusRead("a", gpus("a", [{"busy": BOB}] * 2)))
    assert only(Claim, rig.want(1, 2, gpus=1)) == []


def test_claims_do_not_grow_with_the_fleet(rig):
    for n in range(100):
        rig.machine(f"m{n}-", [HELD])
    assert len(only(Claim, rig.want(1, 999))) == 8


class Cluster:
    """Runs on shared machines. Each sees the leases and claims of the others, as readings."""

    def __init__(self, runs, machines, size):
        self.runs = [Rig() for _ in range(runs)]
        self.machines, self.size = machines, size
        self.claims = [{} for _ in self.runs]
        self.begun = []
        for run in self.runs:
            run.clock = self.runs[0].clock
            for name in machines:
                run.machine(name, size)

    def reading(self, run, name):
        others = [n for n, each in enumerate(self.runs) if each is not run]
        described = []
        for uuid in (f"{name}{index}" for index in range(self.size)):
            holders = [
                Holder(user="al", pid=start.booking, cap=place.cap)
                for n in others
                for start in self.runs[n].running.values()
                for place in start.places
                if uuid in place.gpus
            ]
            claims = [self.claims[n].get(name) for n in others]
            since = min((c.since for c in claims if c and uuid in c.gpus), default=None)
            described.append({"holders": tuple(holders), "claimed_since": since})
        return GpusRead(name, gpus(name, described))

    def obey(self, run, orders):
        number = self.runs.index(run)
        self.claims[number] |= {claim.machine: claim for claim in only(Claim, orders)}
        for start in only(Start, orders):
            self.begun.append(number)
            self.obey(run, run.send(Began(start.booking)))

    def refresh(self, run):
        self.obey(run, run.send(*(self.reading(run, name) for name in self.machines)))

    def settle(self):
        for run in self.runs * 3:
            self.refresh(run)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "requests",
    [
        [{}, {}, {}],
        [{"gpus": 2, "nodes": 2}, {"gpus": 2, "nodes": 2}],
        [{}, {"gpus": 2, "nodes": 2}],
        [{"gpus": 2}, {}, {"nodes": 2}],
    ],
)
def test_runs_that_all_want_everything_all_make_progress(requests, seed):
    cluster, random = Cluster(len(requests), "ab", 2), Random(seed)
    for run, request in zip(cluster.runs, requests, strict=True):
        cluster.refresh(run)
        cluster.obey(run, run.want(1, 10**6, **request))
    cluster.settle()
    for _ in range(80):
        running = [(run, booking) for run in cluster.runs for booking in run.running]
        assert running, "deadlock"
        run, booking = random.choice(running)
        cluster.obey(run, run.send(Released(booking)))
        cluster.settle()
    assert min(cluster.begun.count(number) for number in range(len(requests))) >= 10
