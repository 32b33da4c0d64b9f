"""The judgement alone, on a clock of the test's. tests/faults has it on real machines."""

from types import SimpleNamespace

import pytest

from remotetrial.config.algorithms import Algorithm
from remotetrial.config.settings import SearchSettings
from remotetrial.engine.machines import health
from remotetrial.engine.machines.exclusions import Cause, Exclusions
from remotetrial.engine.trials.states import Phase
from tests.engine.attempts import new_attempt, new_trial


class Ward:
    """Machines `a` and `b`, which run trials without GPUs."""

    def __init__(self):
        self.now = 1000.0
        self.upheld, self.excused, self.notices, self.open = [], [], [], {}
        idle = dict.fromkeys(["is_hopeless", "is_leaving", "is_getting_ready", "reading"])
        self.hosts = {
            n: SimpleNamespace(
                name=n, is_up=True, gpus={}, exclusions=Exclusions(n, lambda _: None), **idle
            )
            for n in "ab"
        }
        self.health = health.Health(self.hosts, self.open, self)

    def notice(self, text, topic):
        self.notices.append(text)

    def _carry_out(self):
        while self.health.rulings:
            ruling = self.health.rulings.popleft()
            del self.open[ruling.attempt]
            ruling.attempt.trial.attempt = None
            (self.upheld if ruling.avoid is None else self.excused).append(ruling.attempt.trial)

    def start(self, machine, trial=None):
        self.open[attempt := new_attempt(trial or new_trial(), machine, started=self.now)] = None
        return attempt

    def end(self, attempt, *, works):
        attempt.row.ended, attempt.phase = self.now, Phase.OVER
        if works:
            self.health.succeeded(attempt)
            del self.open[attempt]
        elif not self.health.holds(attempt, "exit status 1"):
            self.health.rulings.append(health.Ruling(attempt))
        self._carry_out()

    def fail_on(self, machine, count):
        for _ in range(count):
            self.end(self.start(machine), works=False)

    def wait(self, seconds):
        self.now += seconds
        self.health.review()
        self._carry_out()


@pytest.fixture
def ward(monkeypatch):
    ward = Ward()
    monkeypatch.setattr(health, "time", SimpleNamespace(time=lambda: ward.now))
    return ward


@pytest.fixture
def suspect(ward):
    """`a` has failed three trials, of which one is to run on `b`. Returns that one."""
    ward.start("b")
    ward.fail_on("a", 3)
    ward.wait(5)
    assert ward.hosts["a"].exclusions.reason()
    (witness,) = ward.excused
    return witness


def test_a_lone_failure_stands_at_once(ward):
    ward.fail_on("a", 1)
    ward.wait(0)
    assert (len(ward.upheld), ward.excused) == (1, [])


def test_success_elsewhere_convicts_for_a_while(ward, suspect):
    ward.end(ward.start("b", suspect), works=True)
    assert (ward.upheld, len(ward.excused)) == ([], 3)
    assert "a is set aside for 10 minutes" in ward.notices[0]
    ward.wait(health.ASIDE + 1)
    assert not ward.hosts["a"].exclusions.reason()


def test_a_witness_that_lives_long_enough_convicts(ward, suspect):
    ward.start("b", suspect)
    ward.wait(5)
    assert (ward.upheld, len(ward.excused)) == ([], 3)


def test_failure_elsewhere_acquits(ward, suspect):
    ward.end(ward.start("b", suspect), works=False)
    assert (len(ward.upheld), ward.hosts["a"].exclusions.reason(), ward.notices) == (3, None, [])


def test_hours_of_waiting_for_a_slot_cost_no_trial(ward, suspect):
    for _ in range(10):
        ward.wait(health.ASIDE + 1)
        assert not ward.hosts["a"].exclusions.reason()
        ward.fail_on("a", 1)
        assert ward.hosts["a"].exclusions.reason()
    ward.end(ward.start("b", suspect), works=True)
    assert (ward.upheld, len(ward.excused)) == ([], 13)


def test_with_nowhere_else_to_go_the_failures_stand(ward, suspect):
    ward.hosts["b"].is_hopeless = True
    ward.wait(1)
    assert (len(ward.upheld), ward.hosts["a"].exclusions.reason()) == (2, None)


def test_a_long_setup_elsewhere_is_waited_for(ward):
    ward.hosts["b"].is_getting_ready = True
    ward.fail_on("a", 3)
    ward.wait(3600)
    assert ward.upheld == []
    ward.hosts["b"].is_getting_ready = False
    ward.wait(1)
    assert len(ward.excused) == 1


def test_a_slot_that_is_empty_while_a_point_is_drawn_does_not_end_a_streak(ward):
    search = SearchSettings(sampler=Algorithm("tpe"))
    for _ in range(3):
        ward.end(ward.start("a", new_trial(search=search)), works=False)
        ward.wait(1)
    assert (ward.upheld, bool(ward.hosts["a"].exclusions.reason())) == ([], True)


def test_the_end_of_a_short_rest_does_not_lift_a_ban(ward, suspect):
    exclusions = ward.hosts["a"].exclusions
    exclusions.add(Cause.TROUBLE, "its disk is full")
    ward.end(ward.start("b", suspect), works=True)
    exclusions.lift(Cause.TROUBLE)
    assert "work elsewhere" in exclusions.reason()
