"""However a trial is stopped, its whole tree ends before its slot is used again."""

import signal

import pytest

from remotetrial.runner.wire import GRACE
from tests.faults.lab import ends, grid, is_alive, results, says, started, states
from tests.support.waiting import until

FAMILY = """
import os, signal, sys, time, clocked

def live(what, on_term):
    signal.signal(signal.SIGTERM, on_term)
    clocked.note(what)
    while True:
        time.sleep(1)

def leave(*_):
    clocked.note("term")
    os._exit(0)

if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    live("daemon", signal.SIG_IGN if sys.argv[1] == "deaf" else leave)
clocked.wait(lambda: clocked.count("daemon") > clocked.count("start"))
live("start", leave)
"""


def family(project, trial):
    return [note["pid"] for note in project.clock() if note["trial"] == trial]


@pytest.fixture
def tree(project):
    project.write("family.py", FAMILY)


def test_a_timeout_holds_the_slot_until_a_child_that_ignores_term_is_killed(project, box, tree):
    command = "if [ {{x}} = 0 ]; then python family.py deaf; else python clocked.py; fi"
    project.config(command, machines=[box().machine], space={"x": [0, 1]}, timeout="3s")
    run = project.start()
    until(lambda: len(project.clock("start")) == 2)
    assert not any(map(is_alive, family(project, 0)))
    assert project.clock("start")[1]["at"] - project.clock("term")[0]["at"] > GRACE - 2
    assert "passed its timeout of 3 s" in ends(run, 3)


@pytest.mark.parametrize("how", ["ctrl-c", "stop", "stop --trial 0"])
def test_each_process_gets_term_and_none_is_left(project, box, tree, how):
    one = box()
    project.config("python family.py polite", machines=[one.machine])
    run = project.start()
    started(project, 1)
    if how == "ctrl-c":
        run.send_signal(signal.SIGINT)
    else:
        project.call(*how.split(), project.run_dir)
    ends(run, 130 if how == "ctrl-c" else 0)
    assert len(project.clock("term")) == 2
    assert not any(map(is_alive, family(project, 0)))
    assert states(project) == ["cancelled" if "trial" in how else "waiting"]
    until(lambda: not one.processes(), 10)


def test_pruning_ends_the_tree(project, tree):
    report = """echo '{"value": %s, "step": 1}' >> $REMOTETRIAL_METRICS"""
    project.config(
        f"if [ $REMOTETRIAL_TRIAL_ID = 0 ]; then {report % 9}; else python family.py polite & "
        f"until grep -q start $BOARD/clock; do sleep 0.05; done; {report % 1}; wait; fi",
        space=grid(2),
        gpus=0,
        concurrency=1,
        goal="maximize",
        pruner={"name": "median", "n_startup_trials": 1},
    )
    project.run()
    assert states(project) == ["succeeded", "pruned"]
    assert len(project.clock("term")) == 2
    assert not any(map(is_alive, family(project, 1)))


def test_a_child_that_keeps_the_output_open_does_not_hold_the_trial(project, box):
    project.config("setsid sleep 900 & echo $!", machines=[box().machine])
    project.run()
    assert not is_alive(int(project.log(0)))


def test_a_second_ctrl_c_leaves_at_once_and_says_how_to_clean_up(project, box):
    busy, idle = box(), box()
    project.config("python clocked.py gate", machines=[busy.machine, idle.machine])
    project.set_waits(  # so that it would never end if it waited for a machine's goodbye
        "from remotetrial.engine.machines import connection, fleet",
        "connection._GOODBYE = fleet.SILENCE = 3600",
    )
    run = project.start()
    (note,) = started(project, 1)
    until(lambda: busy.runner() and idle.runner())
    for each in (busy, idle):
        each.relay.silence()
    run.send_signal(signal.SIGINT)
    says(run, "Ctrl-C again")
    run.send_signal(signal.SIGINT)
    assert "`remotetrial stop " in ends(run, 130)
    for each in (busy, idle):
        each.relay.cut()
        each.relay.restore()
    assert is_alive(note["pid"])
    project.call("stop", project.run_dir)
    assert not is_alive(note["pid"])


def test_a_closed_terminal_leaves_the_trials_for_resume(project, box):
    project.config("python clocked.py gate", machines=[box().machine])
    run = project.start()
    started(project, 1)
    says(run, "kept in")
    run.send_signal(signal.SIGHUP)
    ends(run, 128 + signal.SIGHUP)
    project.open_gate()
    project.call("resume", project.run_dir)
    assert [(row.state, row.attempts) for row in results(project)] == [("succeeded", 1)]
