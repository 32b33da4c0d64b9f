"""Limits, manners and stopping, for machines that have no dispatcher."""

import collections
import itertools
import signal
import subprocess
import time

import pytest

import remotetrial as rt
from tests.faults.lab import ends, grid, kill, results, says, started
from tests.support.sshd import gpus_of
from tests.support.waiting import until
from tests.unattended.night import (
    GATED,
    KEYS,
    all_succeeded,
    finished,
    leave,
    outcomes,
    quiet,
    reserves,
    settled,
    stocked,
)

WORK = "python clocked.py gate; python clocked.py 1; echo v={{x}}"  # its second part takes 0.1 s
CURVE = """
import os, sys, time, clocked
x = int(sys.argv[1])
clocked.note("start")
clocked.wait(lambda: x < 6 or os.path.exists(os.environ["BOARD"] + "/open"))
for step in range(4):
    print("step", step, "loss", 1000 if x % 2 and x > 5 else 10 - x / 10, flush=True)
clocked.note("end")
if x % 2 and x > 5:
    time.sleep(100)
"""


def test_concurrency_holds_across_machines(project, box):
    boxes = [box(gpus=2), box(gpus=2)]
    project.config(WORK, machines=[b.machine for b in boxes], space=grid(12), concurrency=3, **KEYS)
    leave(project, 3, 9)
    finished(project, 24)
    assert project.most_at_once() == {None: 3}
    project.call("resume", project.run_dir)
    assert outcomes(project) == all_succeeded(12)


def test_a_machine_that_is_cut_off_keeps_its_share_of_the_concurrency(project, box):
    cut, kept = box(gpus=2), box(gpus=2)
    keys = {"space": grid(16), "concurrency": 3, **KEYS}
    project.config(WORK, machines=[cut.machine, kept.machine], **keys)
    run = project.start()
    stocked(project, 3, 13)
    cut.unplug()
    project.open_gate()
    finished(project, 20)
    cut.plug()
    ends(run)
    assert project.most_at_once() == {None: 3}
    assert outcomes(project) == all_succeeded(16)


@pytest.mark.parametrize(
    ("machine", "keys", "most"),
    [
        ({"trials_per_gpu": 2}, {}, 4),
        ({}, {"gpu_memory": "8GB"}, 6),
        ({"leave_free": 1}, {}, 1),
        ({"gpu_indices": (1,)}, {}, 1),
        ({"slots": 3}, {"gpus": 0}, 3),
        ({}, {"gpus": 2}, 1),
    ],
)
def test_a_machines_limits_hold(project, box, machine, keys, most):
    machines = [box(gpus=2, **machine).machine]
    project.config(WORK, machines=machines, space=grid(most + 7), **keys, **KEYS)
    leave(project, most, 7)
    finished(project, 2 * (most + 7))
    assert project.most_at_once() == {None: most}


@pytest.mark.parametrize("key", ["duration", "unattended"])
def test_nothing_starts_once_the_time_is_over(project, box, key):
    one = box()
    keys = {"space": {"x": {"uniform": [0, 1]}}, "search": "random", "trials": 5000, **KEYS}
    project.config("python clocked.py 1; echo v={{x}}", machines=[one.machine], **keys)
    run = project.start()
    until(lambda: len(reserves(project)) > 200)
    project.call("set", project.run_dir, f"{key}={'8s' if key == 'duration' else '3s'}")
    seen = len(project.clock("start"))
    started(project, seen + 3)
    kill(run)
    seen, began = len(project.clock("start")), project.clock("start")[0]["at"]
    deadline = began + 8 if key == "duration" else time.time() + 3
    quiet(one)
    count = len(project.clock("start"))
    assert count > seen + 1
    assert project.clock("start")[-1]["at"] < deadline + 2
    project.call("resume" if key == "duration" else "stop", project.run_dir)
    assert [row["state"] for row in project.export()] == ["succeeded"] * count


def test_a_strangers_gpu_is_left_alone_until_it_is_free(project, box):
    one = box(gpus=2)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        gpus_of(one.machine).add_process(1, stranger.pid)
        project.config(GATED, machines=[one.machine], space=grid(6), **KEYS)
        run = project.start()
        stocked(project, 1, 5)
        kill(run)
        project.open_gate(0)
        project.open_gate(1)
        assert [note["gpus"] for note in started(project, 3)] == ["0"] * 3
        gpus_of(one.machine).remove_process(stranger.pid)
        assert started(project, 4)[3]["gpus"] == "1"


def test_another_run_gets_its_turns(project, box):
    keys = {"search": "random", "space": {"x": {"uniform": [0, 1]}}, "trials": 500, **KEYS}
    project.config("python clocked.py 1; echo v={{x}}", machines=[box().machine], **keys)
    run = project.start()
    until(lambda: len(reserves(project)) > 300)
    kill(run)
    other = project.start("run", "config.yml", "--set", "unattended=null")

    def turns():
        order = [note["run"] for note in project.clock("start")]
        return sum(one != two for one, two in itertools.pairwise(order))

    until(lambda: turns() >= 5)
    assert project.most_at_once() == {None: 1}
    kill(other)


def test_retries_and_timeouts_go_on(project, box):
    command = (
        "python clocked.py gate; echo try $REMOTETRIAL_ATTEMPT; case {{x}}$REMOTETRIAL_ATTEMPT in "
        "01|1[12]|2?) exit 1;; 31) sleep 99;; esac; echo v={{x}}"
    )
    one = box()
    project.config(command, machines=[one.machine], space=grid(5), retries=2, timeout=6, **KEYS)
    leave(project, 1, 4)
    finished(project, 11)
    project.call("resume", project.run_dir, expect=3)
    got = [(row.state, row.attempts, row.value) for row in results(project)]
    fine = "succeeded"
    assert got == [(fine, 2, 0), (fine, 3, 1), ("failed", 3, None), (fine, 2, 3), (fine, 1, 4)]
    assert len(project.clock("start")) == 11
    logs = [project.log(1, name) for name in ("stdout.attempt1", "stdout.attempt2", "stdout")]
    assert logs == ["try 1\n", "try 2\n", "try 3\nv=1\n"]


@pytest.mark.parametrize("ending", ["exit 1", "true"])
def test_trials_that_keep_failing_stop_the_reserve(project, box, ending):
    one = box()
    keys = {"space": grid(50), "goal": "minimize", **KEYS}
    project.config(f"python clocked.py gate {{{{x}}}}; {ending}", machines=[one.machine], **keys)
    leave(project, 1, 49)
    quiet(one)
    assert len(project.clock("start")) == 10
    assert "Stopped early" in project.call("resume", project.run_dir, expect=None).said


@pytest.mark.parametrize(
    "pruner",
    [
        "median",
        "medianstop",
        {"name": "percentile", "percentile": 75},
        {"name": "threshold", "upper": 50},
    ],
    ids=str,
)
def test_pruning_goes_on(project, box, pruner):
    project.write("train.py", CURVE)
    keys = {"metric_pattern": "step {{step}} loss {{loss}}", "goal": "minimize", "pruner": pruner}
    machines = [box().machine]
    project.config("python train.py {{x}}", machines=machines, space=grid(11), **KEYS | keys)
    leave(project, 7, 4)
    finished(project, 11)
    project.call("resume", project.run_dir)
    rows = results(project)
    assert [row.number for row in rows if row.state != "succeeded"] == [7, 9]
    assert (rows[7].state, rows[7].value) == ("pruned", 1000)
    assert rows[7].reason.startswith("pruned at step ")


def test_ctrl_c_empties_the_reserves_and_leaves_no_trace_of_them(project, box):
    boxes = [box(), box()]
    project.config(GATED, machines=[each.machine for each in boxes], space=grid(9), **KEYS)
    run = project.start()
    stocked(project, 2, 7)
    run.send_signal(signal.SIGINT)
    assert "may still be running" not in ends(run, 130)
    project.open_gate()
    quiet(*boxes)
    assert len(project.clock("start")) == len(project.export()) == 2
    project.call("resume", project.run_dir)
    assert [row["number"] for row in project.export()] == [x for x, *_ in outcomes(project)]
    assert outcomes(project) == all_succeeded(9)


def test_stop_collects_and_names_the_machine_that_it_cannot_reach(project, box):
    near, far = box(), box()
    project.config(GATED, machines=[near.machine, far.machine], space=grid(12), **KEYS)
    run = project.start()
    stocked(project, 2, 10)
    kill(run)
    project.open_gate(0)
    project.open_gate(1)
    started(project, 4)
    far.unplug()
    said = project.call("stop", project.run_dir, expect=1).said
    assert f"{far.name} may go on starting trials until 20" in said
    assert f"{near.name} may go on" not in said
    far.plug()
    project.call("stop", project.run_dir)
    project.open_gate()
    quiet(near, far)
    assert len(project.clock("start")) == 4
    assert collections.Counter(r.state for r in results(project)) == {"succeeded": 2, "waiting": 2}


def test_set_turns_it_on_and_off(project, box):
    one = box()
    project.config(GATED, machines=[one.machine], space=grid(5))
    run = project.start()
    started(project, 1)
    settled(project)
    until(lambda: len(reserves(project)) == 4)
    project.call("set", project.run_dir, "trials=3")
    until(lambda: len(reserves(project)) == 2)
    assert "time above zero" in project.call("set", project.run_dir, "unattended=x", expect=2).said
    project.call("set", project.run_dir, "unattended=null")
    until(lambda: not reserves(project))
    project.open_gate()
    says(run, "[3/3]")
    ends(run)


def test_closing_a_pool_empties_its_reserves(project, box):
    one = box()
    with rt.Pool([one.machine], dir=project.run_dir, code=project.code, unattended="1h") as pool:
        env = {"BOARD": str(project.board)}
        trials = [pool.submit("python clocked.py gate", env=env) for _ in range(5)]
        stocked(project, 1, 4)
        trials[2].cancel()
        until(lambda: len(reserves(project)) == 3)
    project.open_gate()
    quiet(one)
    assert len(project.clock("start")) == 1
    assert [row.state for row in results(project)] == ["cancelled"] * 5
