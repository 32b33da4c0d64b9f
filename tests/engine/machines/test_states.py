"""The table of a connection's states, and the exclusions, under any order of events."""

from hypothesis import given
from hypothesis import strategies as st

from remotetrial.engine.machines.exclusions import Cause, Exclusions
from remotetrial.engine.machines.states import Change, Contact

LATER = st.sampled_from([each for each in Change if each is not Change.EXPECTED])
SPOTS = st.sampled_from([(), ("a",), ("b",), ("a", "b")])


@given(st.booleans(), st.lists(LATER, min_size=1))
def test_a_machine_that_may_hold_trials_is_waited_for_unless_it_refuses(is_expected, changes):
    state = Contact.CONNECTING.after(Change.EXPECTED) if is_expected else Contact.CONNECTING
    may_hold_trials = is_expected
    for change in changes:
        state = state.after(change)
        may_hold_trials |= change is Change.AGREED
        assert (state is Contact.UP) == (change is Change.AGREED)
        assert (state is Contact.FAILED) == (change is Change.REFUSED)
        assert state is not Contact.ABSENT or (change is Change.TIRED and not may_hold_trials)
        assert state.word != "connecting"


def test_one_that_never_answers_is_given_up_after_some_tries():
    waited_for = Contact.CONNECTING.after(Change.DROPPED)
    assert (waited_for, waited_for.after(Change.TIRED)) == (Contact.NOT_ANSWERING, Contact.ABSENT)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(Cause), SPOTS)))
def test_the_scheduler_excludes_a_spot_for_as_long_as_any_cause_holds(steps):
    told, held = {}, set()
    exclusions = Exclusions("gpu1", lambda event: told.update({event.gpu: event.reason}))
    for is_added, cause, gpus in steps:
        if is_added:
            exclusions.add(cause, cause.name, gpus)
            held.add((cause, gpus))
        else:
            exclusions.lift(cause, gpus)
            held.discard((cause, gpus))
        for gpu in (None, "a", "b"):
            causes = [each for each, on in held if gpu in (on or [None])]
            assert told.get(gpu) == (max(causes).name if causes else None)
    exclusions.clear()
    assert not any(told.values())
