"""Trials queued on a machine across a slow link, judged by what the trials themselves note."""

import contextlib
from collections import Counter
from types import SimpleNamespace

import attrs
import pytest

from remotetrial.engine.trials.pacing import Pacing
from remotetrial.record import Reader, RunFolder
from tests.engine.attempts import new_attempt, new_trial
from tests.speed.conftest import outcome
from tests.support.relay import Relay
from tests.support.sshd import hosts
from tests.support.waiting import until

GATED = "python -S clocked.py gate"
SHORT = 8  # trials whose gates are open from the start, and that set the pace


@pytest.fixture
def far(project):
    """Makes machines that are 50 ms away. Its `relays` are theirs."""
    for number in range(SHORT):
        project.open_gate(number)
    with contextlib.ExitStack() as stack:

        def make(count=1, gpus=1, **keys):
            machines = stack.enter_context(hosts("asyncssh", count, gpus))
            make.relays = [stack.enter_context(Relay(each.port, 0.025)) for each in machines]
            return [
                attrs.evolve(relay.before(machine), env={"BOARD": str(project.board)}, **keys)
                for relay, machine in zip(make.relays, machines, strict=True)
            ]

        yield make


def numbers(project, what):
    return [note["trial"] for note in project.clock(what)]


def held_up(project, slots, machines=1):
    """Waits until closed gates fill all slots, with a queue on each machine.

    Gives the trials that run, and those that are queued.
    """

    def look():
        running = {number for number in numbers(project, "start") if number >= SHORT}
        if len(running) < slots:
            return None
        with Reader(RunFolder(project.run_dir)) as reader:
            rows = reader.attempts(open_only=True)
        queued = {row.trial: row.places[0]["machine"] for row in rows if row.trial not in running}
        begun = {row.trial for row in rows if row.started}
        is_settled = begun == running and len(set(queued.values())) == machines
        return is_settled and (sorted(running), sorted(queued))

    return until(look)


def test_a_queued_trial_starts_with_no_word_from_the_dispatcher(project, far, pool_for):
    pool = pool_for(far(), dir=project.run_dir)
    trials = [pool.submit(GATED, gpus=1) for _ in range(SHORT + 4)]
    (running,), queued = held_up(project, slots=1)
    pool.submit("true", gpus=0).result()  # so the orders before this one have arrived
    far.relays[0].silence()
    project.open_gate(running)
    until(lambda: set(queued) & set(numbers(project, "start")))
    far.relays[0].restore()
    project.open_gate()
    assert [trial.result().attempts for trial in trials] == [1] * len(trials)
    assert sorted(numbers(project, "start")) == list(range(len(trials)))


@pytest.mark.parametrize(
    ("machine", "keys", "slots", "on_a_gpu"),
    [
        ({"trials_per_gpu": 2}, {}, 4, 2),
        ({"trials_per_gpu": 2}, {"concurrency": 3}, 3, 2),
        ({"slots": 1}, {}, 1, 1),
    ],
    ids=["trials_per_gpu", "concurrency", "slots"],
)
def test_no_cap_is_passed(project, far, pool_for, machine, keys, slots, on_a_gpu):
    pool = pool_for(far(gpus=2, **machine), dir=project.run_dir)
    search = pool.search(GATED, {"n": list(range(30))}, gpus=1, **keys)
    held_up(project, slots)
    project.open_gate()
    results = search.wait(90).trials
    assert project.most_at_once() == {None: slots}
    assert max(project.most_at_once(lambda note: note["gpus"]).values()) == on_a_gpu
    seen = sorted((note["trial"], int(note["gpus"])) for note in project.clock("start"))
    assert seen == [(each.number, *each.gpus) for each in results] and len(seen) == 30


def test_no_trial_is_stranded_behind_a_long_one(project, far, pool_for):
    pool = pool_for(far(count=2), dir=project.run_dir)
    count = SHORT + 16
    search = pool.search(GATED, {"n": list(range(count))}, gpus=1)
    (long, _), _ = held_up(project, slots=2, machines=2)
    others = sorted(set(range(count)) - {long})
    for number in others:
        project.open_gate(number)
    until(lambda: sorted(numbers(project, "end")) == others)
    project.open_gate()
    assert Counter(each.state for each in search.wait(90).trials) == {"succeeded": count}
    assert sorted(numbers(project, "start")) == list(range(count))


def test_a_cancelled_trial_leaves_the_queue_and_never_starts(project, far, pool_for):
    pool = pool_for(far(), dir=project.run_dir)
    trials = [pool.submit(GATED, gpus=1) for _ in range(SHORT + 4)]
    _, (unwanted, *_) = held_up(project, slots=1)
    trials[unwanted].cancel()
    result = outcome(trials.pop(unwanted))
    assert (result.state, result.attempts, result.started) == ("cancelled", 0, None)
    project.open_gate()
    assert sorted(each.result().number for each in trials) == sorted(numbers(project, "start"))


def test_stop_starts_no_queued_trial_and_resume_runs_each_once(project, far):
    count = SHORT + 6
    project.config(GATED, machines=far(), gpus=1, space={"n": list(range(count))})
    run = project.start()
    (running,), _ = held_up(project, slots=1)
    before = numbers(project, "start")
    project.call("stop", project.run_dir)
    run.wait(60)
    assert numbers(project, "start") == before
    project.open_gate()
    project.call("resume", project.run_dir)
    assert sorted(numbers(project, "start")) == sorted([*range(count), running])
    assert sorted(numbers(project, "end")) == list(range(count))


def test_only_a_command_with_shell_syntax_gets_a_shell(project, pool_for):
    """bash reads BASH_ENV as it starts, even when it goes on to replace itself."""
    env = {"BASH_ENV": str(project.write("hook.sh", "export HAD_A_SHELL=1"))}
    project.write("ask.py", "import os, sys; sys.exit(int(os.getenv('HAD_A_SHELL', 0)))")
    commands = {
        "python -S ask.py --lr {{lr}} 'a b' {{args}} {{output_dir}}/x": 0,
        "python -S ask.py $HOME": 1,
        "python -S ask.py *.py": 1,
        "cd . && python -S ask.py": 1,
    }
    pool = pool_for()
    trials = {each: pool.submit(each, {"lr": "$(x); *"}, env=env) for each in commands}
    assert {each: outcome(trial).exit_code for each, trial in trials.items()} == commands


@pytest.mark.parametrize(
    ("lengths", "depths"),
    [
        ([600] * 20, []),
        ([0.05, 600, 600], []),
        ([0.2] * 20, [1]),
        ([0.2, 0.2, 600], [1, 0]),
        ([0.020, 0.024] * 20, [1, 2, 3, 4, 5, 6, 7]),
        ([0.001] * 100, list(range(1, 65))),
    ],
    ids=["long", "one crash", "short", "short no more", "uneven", "no-ops"],
)
def test_the_queue_is_only_as_deep_as_the_round_trip_needs(lengths, depths):
    told = []
    host = SimpleNamespace(name="gpu1", link=SimpleNamespace(round_trip=0.05))
    pacing, attempt = Pacing({"gpu1": host}, told.append), new_attempt(new_trial(), "gpu1")
    for length in lengths:
        attempt.parts[0].outcome = {"started": 0, "ended": length}
        pacing.note(attempt)
    assert [each.depth for each in told] == depths
