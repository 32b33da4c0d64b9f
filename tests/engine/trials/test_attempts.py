"""Drives the open attempts with no I/O, against a model of one machine that may be cut off."""

import collections
import itertools
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from remotetrial.engine.trials.attempts import Attempts
from remotetrial.engine.trials.states import STEPS, Phase, Step
from remotetrial.record import Meta
from remotetrial.scheduler import Place, Released, Start
from tests.engine.attempts import new_attempt, new_trial

OUTCOME = {"code": 0, "ended": 2.0, "sizes": {}}
PICK = st.integers(0, 9)


class OneMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.numbers = itertools.count()
        self.booked = set()
        self.steps = collections.defaultdict(list)  # by attempt
        self.orders = []  # on their way to the machine
        self.there = {}  # by key: whether it has ended
        self.is_linked = True
        uploader = SimpleNamespace(push=lambda _: True)
        self.host = Mock(gpus={}, clock=0, uploader=uploader, send=self.orders.append)
        self.host.name, self.host.machine.slurm = "a", None
        turns = Mock(tell=self._told)
        turns.scheduler.adopt = lambda *_: self._book()
        streams = Mock(lacks_value=lambda *_: False)
        journal, hosts = Mock(meta=Meta()), {"a": self.host}
        book, treaty = Mock(depots={}, relinked=lambda _: []), Mock()
        treaty.clear.return_value = None
        parts = streams, book, treaty, Mock(must_move=lambda *_: False), None, None, self._on_step
        self.attempts = Attempts(journal, turns, hosts, *parts)

    def _book(self):
        self.booked.add(number := next(self.numbers))
        return number

    def _told(self, event):
        if isinstance(event, Released):
            self.booked.remove(event.booking)

    def _on_step(self, attempt, step):
        self.steps[attempt].append(step)

    def _in(self, pick, *phases):
        found = [each for each in self.attempts.open if each.phase in phases]
        return found[pick % len(found) :][:1] if found else []

    def _says(self, op, key, **fields):
        if self.is_linked:
            self.attempts.heard(self.host, {"op": op, "key": key, **fields}, b"")

    def _says_ended(self, key):
        self._says("ended", key, outcome=dict(OUTCOME), shipped=True, next=None)

    @precondition(lambda self: self.is_linked)
    @rule()
    def start(self):
        booking = self._book()
        order = Start(demand=booking, booking=booking, places=(Place("a"),), since=0)
        self.attempts.start(new_trial(booking), order, {})

    @precondition(lambda self: self.is_linked and self.orders)
    @rule(has_room=st.booleans())
    def an_order_arrives(self, has_room):
        order = self.orders.pop(0)
        if order["op"] == "start" and has_room:
            self.there[order["key"]] = False
            self._says("began", order["key"], at=1.0)
        elif order["op"] == "start":
            self._says("returned", order["key"])

    @rule(pick=PICK)
    def a_trial_ends(self, pick):
        if running := [key for key, has_ended in self.there.items() if not has_ended]:
            self.there[key := running[pick % len(running)]] = True
            self._says_ended(key)

    @rule(takes_an_order=st.booleans(), forgets_all=st.booleans())
    def cut(self, takes_an_order, forgets_all):
        if takes_an_order and self.is_linked and self.orders and self.orders[0]["op"] == "start":
            self.there[self.orders[0]["key"]] = False
        if forgets_all:
            self.there.clear()
        self.is_linked = False

    @precondition(lambda self: not self.is_linked)
    @rule(pick=PICK, is_stopped=st.booleans())
    def the_machine_counts_as_lost(self, pick, is_stopped):
        for attempt in self._in(pick, Phase.SENT, Phase.RUNNING):
            self.attempts.lose(attempt)
            if is_stopped:
                self.attempts.give_up(attempt, "a")

    @precondition(lambda self: not self.is_linked)
    @rule()
    def reconnect(self):
        self.orders.clear()
        self.is_linked = True
        self.attempts.connected(self.host, link := Mock())
        request, _, compare = link.ask.call_args.args
        self.there = {key: it for key, it in self.there.items() if key in request["attempts"]}
        compare({key: {"at": 1.0} for key in self.there})
        for key in [key for key, has_ended in self.there.items() if has_ended]:
            self._says_ended(key)

    @rule(pick=PICK)
    def close(self, pick):
        for attempt in self._in(pick, Phase.OVER, Phase.OVERDUE):
            self.attempts.close(attempt, "lost")

    @invariant()
    def each_attempt_begins_and_ends_at_most_once(self):
        for attempt, steps in self.steps.items():
            told = [step for step in steps if step is not Step.FIND]
            assert told in ([], [Step.RETURN], [Step.BEGIN], [Step.END], [Step.BEGIN, Step.END])
            assert (attempt in self.attempts.open) == (attempt.phase is not Phase.CLOSED)

    @invariant()
    def a_slot_is_booked_exactly_while_an_attempt_may_run(self):
        live = [each for each in self.attempts.open if each.phase in (Phase.SENT, Phase.RUNNING)]
        assert sorted(each.booking for each in live) == sorted(self.booked)

    def teardown(self):
        """Whatever happened, every attempt comes to its end once the machine answers."""
        self.is_linked, self.there = False, dict.fromkeys(self.there, True)
        self.reconnect()
        assert all(each.phase is Phase.OVER for each in self.attempts.open)


TestOneMachine = OneMachine.TestCase
TestOneMachine.settings = settings(max_examples=60, stateful_step_count=30)


def test_every_phase_can_be_reached_and_leads_to_the_last():
    def reachable(start):
        found = [start]
        for phase in found:
            found += [each for each in {*STEPS[phase].values()} if each not in found]
        return set(found)

    assert reachable(Phase.UNSENT) == set(Phase)
    assert all(Phase.CLOSED in reachable(each) for each in Phase)


def test_a_step_that_the_table_lacks_is_refused():
    attempt = new_attempt(new_trial(), "a")
    attempt.take(Step.BEGIN)
    with pytest.raises(ValueError, match="is RUNNING, and cannot RETURN"):
        attempt.take(Step.RETURN)
