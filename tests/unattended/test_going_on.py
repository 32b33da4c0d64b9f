"""Machines go on with no dispatcher, and it finds everything when it is back."""

import json
import signal
import subprocess
import sys

import pytest

import remotetrial as rt
from tests.faults.lab import ends, grid, hook, kill, results, says, started, states
from tests.support.sweeps import as_keys
from tests.support.waiting import until
from tests.unattended.night import (
    GATED,
    KEYS,
    all_succeeded,
    asleep,
    finished,
    leave,
    outcomes,
    reserves,
    stocked,
)

POOL = """
import json, sys, remotetrial as rt

def square(x):
    import clocked, os
    clocked.note("start")
    clocked.wait(lambda: os.path.exists(os.environ["BOARD"] + "/open"))
    clocked.note("end")
    return x * x

env = {"BOARD": sys.argv[3]}
with rt.Pool([json.loads(sys.argv[1])], dir=sys.argv[2], code=".", unattended="1h") as pool:
    trials = [pool.submit(square, {"x": x}, env=env) for x in range(4)]
    line = "python clocked.py gate; echo v={{x}}"
    trials += [pool.submit(line, {"x": x}, env=env, metric_pattern="v={{v}}") for x in (5, 6)]
    for trial in trials:
        trial.result()
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP])
def test_a_grid_ends_with_no_dispatcher(project, box, how):
    machines = [box(gpus=1).machine, box(gpus=2).machine]
    project.config(GATED, machines=machines, space=grid(15), **KEYS)
    run = project.start()
    stocked(project, 3, 12)
    assert states(project) == ["running"] * 3
    assert project.status()["counts"]["waiting"] == 12
    run.send_signal(how)
    run.wait()
    assert "may go on starting trials until 20" in project.call("status", project.run_dir).said
    project.open_gate()
    finished(project, 15)
    said = project.call("resume", project.run_dir).said
    assert said.count("Unattended, the machines started") == 1
    assert "started 12 trials: 12 succeeded." in said
    assert outcomes(project) == all_succeeded(15)
    assert len(project.clock("start")) == 15
    assert set(project.most_at_once(lambda note: (note["home"], note["gpus"])).values()) == {1}
    for row in results(project):
        assert (row.number, project.log(row.number)) == (row.value, f"v={row.number}\n")
        assert len(row.gpus) == 1
    assert not reserves(project)


def test_a_sleeping_dispatcher_needs_no_goodbye(project, box):
    one = box(gpus=2)
    project.config(GATED, machines=[one.machine], space=[{"x": x} for x in range(8)], **KEYS)
    run = project.start()
    stocked(project, 2, 6)
    with asleep(run, [one]):
        project.open_gate()
        finished(project, 8)
    ends(run)
    assert outcomes(project) == all_succeeded(8)
    assert len(project.clock("start")) == 8


@pytest.mark.parametrize("search", ["random", "tpe", "cmaes", "nsgaii"])
def test_each_value_belongs_to_the_point_that_ran(project, box, search):
    pytest.importorskip("cmaes") if search == "cmaes" else None
    space = {"x": {"uniform": [0, 1]}, "y": {"uniform": [0, 1]}}
    keys = {"space": space, "search": search, "trials": 30, "goal": "minimize", **KEYS}
    project.config(GATED, machines=[box(gpus=2).machine], **keys)
    run = project.start()
    for count in range(14):  # one that was called back may start after a later one
        project.open_gate(started(project, count + 1)[count]["trial"])
    stocked(project, 16, 14)
    kill(run)
    project.open_gate()
    finished(project, 30)
    assert ("does not learn" in run.said()) == (search != "random")
    project.call("resume", project.run_dir, "--set", "trials=33")
    rows = project.export()
    assert [row["number"] for row in rows] == list(range(33))
    assert all(row["value"] == row["parameters"]["x"] for row in rows)
    assert len({row["value"] for row in rows}) == len(project.clock("start")) == 33


def test_guesses_follow_the_results(project, box):
    command = "python clocked.py gate; echo v={{x}}"
    keys = {"space": {"x": {"uniform": [0, 100]}}, "trials": 70, "goal": "minimize", **KEYS}
    project.config(command, machines=[box().machine], search={"name": "tpe", "seed": 1}, **keys)
    project.start()
    for trial in range(30):
        project.open_gate(trial)
    started(project, 31)
    until(lambda: sum(row.parameters["x"] < 35 for row in reserves(project)) > 22)  # of 39


@pytest.mark.parametrize("search", ["random", "tpe"])
def test_a_connected_search_draws_the_same_points(project, box, search):
    keys = {"space": {"x": {"uniform": [0, 1]}}, "trials": 16, "goal": "minimize", **KEYS}
    machines, sampler = [box().machine, box().machine], {"name": search, "seed": 5}
    project.config("echo v={{x}}", machines=machines, search=sampler, concurrency=1, **keys)
    project.run()
    with_key = project.export()
    project.run_dir = project.run_dir.with_name("plain")
    project.run("--set", "unattended=null")
    for one, other in zip(with_key, project.export(), strict=True):
        assert (one["number"], one["parameters"]) == (other["number"], other["parameters"])


def test_a_guess_that_ran_replaces_the_point_that_never_arrived(project, box):
    one = box()
    keys = {"space": {"x": {"uniform": [0, 1]}}, "trials": 3, "goal": "minimize", **KEYS}
    project.config(GATED, machines=[one.machine], **keys)
    hook(
        project,
        """
        import os
        from remotetrial.remote.link import Link

        def post(link, message, blob=b"", post=Link._post):
            if message["op"] == "start" and message["key"] == "1.1" and link.may_send():
                os._exit(9)  # the journal has the trial, and its machine never hears of it
            post(link, message, blob)

        Link._post = post
        """,
    )
    run = project.start()
    stocked(project, 1, 2)
    project.open_gate()
    assert run.wait() == 9
    drawn = results(project)[1].parameters
    finished(project, 3)
    hook(project, "")
    project.call("resume", project.run_dir)
    rows = project.export()
    assert rows[1]["parameters"] != drawn
    assert [row["value"] for row in rows] == [row["parameters"]["x"] for row in rows]
    assert len(project.clock("start")) == 3


def test_a_pools_queue_goes_on_after_its_program_is_killed(project, box):
    words = json.dumps(as_keys(box().machine)), project.run_dir, project.board
    argv = [sys.executable, project.write("main.py", POOL), *words]
    with subprocess.Popen(argv, cwd=project.code, env=project.environ) as program:
        try:
            stocked(project, 1, 5)
        finally:
            program.kill()
    project.open_gate()
    finished(project, 6)
    project.call("resume", project.run_dir)
    assert [each.value for each in rt.load(project.run_dir).trials] == [0, 1, 4, 9, 5, 6]
    assert sorted(note["trial"] for note in project.clock("start")) == list(range(6))


def test_a_machine_that_alone_is_cut_off_keeps_its_reserve(project, box):
    cut, kept = box(), box()
    project.config(GATED, machines=[cut.machine, kept.machine], space=grid(10), **KEYS)
    run = project.start()
    stocked(project, 2, 8)
    until(lambda: sum(row.machine == cut.name for row in reserves(project)) == 4)
    stocked(project, 2, 8)
    cut.unplug()
    says(run, "Trying again")
    project.open_gate()
    finished(project, 10)
    until(lambda: "which is out of reach and may have started it" in str(project.status()))
    assert states(project).count("succeeded") == 5
    cut.plug()
    ends(run)
    assert outcomes(project) == all_succeeded(10)
    assert len(project.clock("start")) == 10


def test_a_lost_machines_reserve_goes_to_others_last_of_all(project, box):
    lost, kept = box(), box()
    project.config(
        GATED, machines=[lost.machine, kept.machine], space=grid(10), lost_after=3, **KEYS
    )
    run = project.start()
    stocked(project, 2, 8)
    until(lambda: sum(row.machine == lost.name for row in reserves(project)) == 4)
    stocked(project, 2, 8)
    theirs = [row.number for row in reserves(project) if row.machine == lost.name]
    lost.unplug()
    says(run, "Trying again")
    project.open_gate()
    assert f"Trials may still be running on {lost.name}" in ends(run)
    assert outcomes(project) == all_succeeded(10)
    order = [note["trial"] for note in project.clock("start") if note["home"] == kept.home]
    assert order[-4:] == sorted(theirs, reverse=True)
    lost.plug()
    project.call("stop", project.run_dir)
    assert outcomes(project) == all_succeeded(10)


def test_a_faster_machine_gets_the_longer_reserve(project, box):
    fast, slow = box(env={"PAUSE": "0.05"}), box(env={"PAUSE": "0.5"})
    command = "sleep $PAUSE; [ $REMOTETRIAL_TRIAL_ID -lt 40 ] || python clocked.py gate"
    project.config(command, machines=[fast.machine, slow.machine], space=grid(300), unattended="1h")
    project.start()
    started(project, 1)

    def lengths():
        return [sum(row.machine == each.name for row in reserves(project)) for each in (fast, slow)]

    until(lambda: sum(both := lengths()) > 240 and both[0] > 2.5 * both[1] > 0)


def test_a_reboot_ends_the_reserve_and_loses_nothing(project, box):
    one = box()
    project.environ["TOKEN"] = "hunter2-secret"
    keys = {"space": grid(5), "env": {"TOKEN": "${TOKEN}"}, **KEYS}
    project.config(GATED, machines=[one.machine], **keys)
    run = project.start()
    stocked(project, 1, 4)
    runner = one.runner()
    kill(run)
    files = [*one.work_dir.rglob("*"), *(project.run_dir / f"/proc/{runner}/fd").iterdir()]
    kept = b"".join(path.read_bytes() for path in files if path.is_file())
    assert b'"key": "4.1"' in kept
    assert b"hunter2" not in kept
    one.crash()
    one.plug()
    project.open_gate()
    project.call("resume", project.run_dir)
    assert outcomes(project) == all_succeeded(5)


def test_a_new_pattern_on_resume_covers_what_ran_meanwhile(project, box):
    command = GATED + "; echo w=1{{x}}"
    project.config(command, machines=[box().machine], space=grid(4), **KEYS)
    leave(project, 1, 3)
    finished(project, 4)
    project.call("resume", project.run_dir, "--set", "metric_pattern=w={{w}}")
    assert [row["value"] for row in project.export()] == [10, 11, 12, 13]


def test_a_run_without_the_key_says_how_long_its_gpus_idled(project, box):
    project.config(GATED, machines=[box(gpus=2).machine], space=grid(4))
    run = project.start()
    started(project, 2)
    kill(run)
    project.open_gate()
    finished(project, 2)
    hook(project, "import remotetrial.engine.reserves.homecoming as it; it.LONG_IDLE = 0.01")
    said = project.call("resume", project.run_dir).said
    assert said.count("GPUs stood idle for up to") == said.count("`unattended: 12h`") == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"nodes": 2}, "Trials of several machines need the dispatcher"),
        ({"search": "hyperband", "trials": 2}, "needs results to choose each trial"),
        ({"pruner": "successivehalving"}, "the successivehalving pruner stops no trial"),
    ],
)
def test_what_cannot_go_on_is_said_at_the_start(project, box, keys, words):
    machines = [box().machine, box().machine]
    project.config(GATED, machines=machines, space=grid(3), goal="minimize", **KEYS, **keys)
    says(project.start(), words)


def test_optunas_optimize_says_that_it_cannot_go_on(tmp_path):
    import optuna

    from remotetrial.integrations.optuna import optimize

    with rt.Pool(dir=tmp_path / "run", unattended=60) as pool:
        optimize(optuna.create_study(), lambda t: t.suggest_int("x", 0, 9), pool, n_trials=2)
        said = [event.message for event in pool.events(until_idle=True)]
    assert any("Optuna's `optimize`" in text for text in said if text)
