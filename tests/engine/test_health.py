"""The judgement alone, on a clock of the test's. tests/faults has it on real machines."""

from types import SimpleNamespace

import pytest

from remotetrial.engine import health
from remotetrial.model.settings import Algorithm, SearchSettings
from tests.engine.attempts import new_attempt, new_trial


class Ward:
    """Machines `a` and `b`, which run trials without GPUs."""

    def __init__(self):
        self.now = 1000.0
        self.upheld, self.excused, self.notices, self.open = [], [], [], {}
        idle = dict.fromkeys(["hopeless", "draining", "is_getting_ready", "aside", "reading"])
        self.hosts = {n: SimpleNamespace(name=n, state="up", gpus={}, **idle) for n in "ab"}
        self.health = health.Health(self, self, self._uphold, self._excuse)

    def tell(self, event):
        pass

    def notice(self, text, topic):
        self.notices.append(text)

    def _uphold(self, attempt):
        del self.open[attempt]
        self.upheld.append(attempt.trial)

    def _excuse(self, attempt, avoid):
        del self.open[attempt]
        attempt.trial.attempt = None
        self.excused.append(attempt.trial)

    def start(self, machine, trial=None):
        self.open[attempt := new_attempt(trial or new_trial(), machine, started=self.now)] = None
        return attempt

    def end(self, attempt, *, works):
        attempt.row.ended, attempt.handed_over = self.now, True
        if works:
            self.health.succeeded(attempt)
            del self.open[attempt]
        elif not self.health.holds(attempt, "exit status 1"):
            self._uphold(attempt)

    def fail_on(self, machine, count):
        for _ in range(count):
            self.end(self.start(machine), works=False)

    def wait(self, seconds):
        self.now += seconds
        self.health.review()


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
    assert ward.hosts["a"].aside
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
    assert not ward.hosts["a"].aside


def test_a_witness_that_lives_long_enough_convicts(ward, suspect):
    ward.start("b", suspect)
    ward.wait(5)
    assert (ward.upheld, len(ward.excused)) == ([], 3)


def test_failure_elsewhere_acquits(ward, suspect):
    ward.end(ward.start("b", suspect), works=False)
    assert (len(ward.upheld), ward.hosts["a"].aside, ward.notices) == (3, None, [])


def test_hours_of_waiting_for_a_slot_cost_no_trial(ward, suspect):
    for _ in range(10):
        ward.wait(health.ASIDE + 1)
        assert not ward.hosts["a"].aside
        ward.fail_on("a", 1)
        assert ward.hosts["a"].aside
    ward.end(ward.start("b", suspect), works=True)
    assert (ward.upheld, len(ward.excused)) == ([], 13)


def test_with_nowhere_else_to_go_the_failures_stand(ward, suspect):
    ward.hosts["b"].hopeless = True
    ward.wait(1)
    assert (len(ward.upheld), ward.hosts["a"].aside) == (2, None)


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
    assert (ward.upheld, bool(ward.hosts["a"].aside)) == ([], True)
