"""Lost, rebooted and broken machines, and machines that share a disk or a name."""

import os
import signal

import attrs
import pytest

from tests.faults.lab import ends, grid, hook, is_alive, kill, results, says, started, states
from tests.support.waiting import until


def on(box, project):
    return [note for note in project.clock("start") if note["home"] == box.home]


def test_a_reboot_costs_no_retry_and_keeps_what_had_ended(project, box):
    one = box(gpus=2)
    project.config("python clocked.py gate", machines=[one.machine], space=grid(2))
    run = project.start()
    started(project, 2)
    one.unplug()
    project.open_gate(0)
    until(lambda: any("outcome" in path.read_text() for path in one.work_dir.glob("**/0.1.state")))
    one.crash()
    project.open_gate()
    one.plug()
    ends(run)
    assert [(row.state, row.attempts) for row in results(project)] == [
        ("succeeded", 1),
        ("succeeded", 2),
    ]


def test_files_that_a_power_cut_left_empty_are_made_again(project, box):
    one = box()
    project.config(
        "python -c 'import remotetrial' && python clocked.py gate", machines=[one.machine]
    )
    run = project.start()
    started(project, 1)
    one.crash()
    for path in one.work_dir.rglob("*"):
        if path.is_file():
            written = path.stat().st_mtime_ns
            os.truncate(path, 0)
            os.utime(path, ns=(written, written))
    project.open_gate()
    one.plug()
    ends(run)
    assert [note["attempt"] for note in project.clock("end")] == [2]


def test_what_a_killed_keeper_leaves_is_ended_before_the_trial_runs_again(project, box):
    one = box()
    command = "(setsid sleep 900 & echo $! >> $BOARD/daemons); exec python clocked.py gate"
    project.config(command, machines=[one.machine])
    run = project.start()
    (first,) = started(project, 1)
    for pid in (one.runner(), os.getsid(first["pid"])):
        os.kill(pid, signal.SIGKILL)
    started(project, 2)
    daemon = int((project.board / "daemons").read_text().split()[0])
    assert not (is_alive(first["pid"]) or is_alive(daemon))
    project.open_gate()
    assert "vanished" in ends(run)


def test_a_shutdown_is_not_the_trials_failure(project, box):
    one = box()
    project.config("python clocked.py gate", machines=[one.machine])
    run = project.start()
    (note,) = started(project, 1)
    for pid in sorted(one.processes(), key=lambda pid: pid != note["pid"]):
        if is_alive(pid):
            os.kill(pid, signal.SIGTERM)
    started(project, 2)
    project.open_gate()
    assert "shut down" in ends(run)


@pytest.fixture
def lost(project, box):
    """A run whose trial on `gone` has begun again on the other machine."""
    gone, other = box(), box()
    machines = [gone.machine, other.machine]
    project.config("python clocked.py gate", machines=machines, space=grid(3), lost_after="1s")
    run = project.start()
    started(project, 2)
    until(lambda: states(project) == ["running"] * 2)
    gone.unplug()
    (stray,) = on(gone, project)

    def is_given_up():
        status = project.status()  # up to a second old, so the trial may not have begun in it
        waiting = [each["trial"] for each in status["waiting"]]
        return status["machines"][0]["state"] == "unreachable" and stray["trial"] in waiting

    until(is_given_up)
    project.open_gate(on(other, project)[0]["trial"])
    assert started(project, 3)[2]["trial"] == stray["trial"]
    return run, gone, stray


def test_a_lost_machine_rejoins_and_its_old_attempt_is_ended(project, lost):
    run, gone, stray = lost
    gone.plug()
    assert started(project, 4)[3]["home"] == gone.home
    assert not is_alive(stray["pid"])
    project.open_gate()
    ends(run)
    assert states(project) == ["succeeded"] * 3


def test_stop_reaches_a_trial_on_a_machine_that_came_back_after_the_run(project, lost):
    run, gone, stray = lost
    os.kill(stray["pid"], signal.SIGSTOP)
    project.open_gate()
    assert f"may still be running on {gone.name}" in ends(run)
    assert gone.name in project.call("stop", project.run_dir, expect=1).said
    gone.plug()
    project.call("stop", project.run_dir)
    assert not is_alive(stray["pid"])
    assert project.status()["state"] == "finished"
    assert "no trial left" in project.call("stop", project.run_dir).said


def test_a_machine_that_refuses_logins_while_it_boots_rejoins(project, box):
    slow, other = box(), box()
    hook(
        project, "import remotetrial.engine.machines.connection as c; c._SECOND_CHANCES = (1,) * 4"
    )
    project.config("python clocked.py gate", machines=[slow.machine, other.machine], space=grid(2))
    run = project.start()
    started(project, 2)
    keys = slow.server.folder / "authorized_keys"
    keys.rename(away := keys.with_name("not-mounted"))
    slow.relay.cut()
    says(run, "login was refused")
    away.rename(keys)
    says(run, "is back")
    project.open_gate()
    ends(run)
    assert len(project.clock("start")) == 2


WORKS = '[ "$BROKEN" != yes ] && [ "$BROKEN" != "$CUDA_VISIBLE_DEVICES" ] && sleep 0.3'


@pytest.mark.parametrize(
    ("broken", "gpus", "keys"),
    [
        ("yes", 1, {"space": grid(12)}),
        ("1", 2, {"space": grid(16)}),
        ("yes", 4, {"space": grid(7)}),  # too few for three failures on each GPU
        ("yes", 1, {"space": {"x": {"uniform": [0, 1]}}, "trials": 24, "goal": "minimize"}),
    ],
    ids=["machine", "gpu", "many-gpus", "tpe"],
)
def test_what_fails_everything_is_set_aside(project, box, broken, gpus, keys):
    bad, good = box(gpus=gpus, env={"BROKEN": broken}), box(gpus=2)
    machines = [bad.machine, attrs.evolve(good.machine, setup="sleep 0.5")]
    project.config(
        f"{WORKS} && echo v={{{{x}}}}", machines=machines, metric_pattern="v=(.*)", **keys
    )
    said = project.run().said
    assert f"{broken.replace('yes', '')} of {bad.name} is set aside" in said
    assert set(states(project)) == {"succeeded"}


def test_trials_that_fail_anywhere_set_nothing_aside(project, box):
    machines = [box(gpus=2).machine, box(gpus=2).machine]
    project.config("[ $((REMOTETRIAL_TRIAL_ID % 3)) != 0 ]", machines=machines, space=grid(30))
    said = project.run(expect=3).said
    assert "set aside" not in said
    assert states(project) == ["failed", "succeeded", "succeeded"] * 10


def test_the_same_failure_everywhere_stops_the_run_early(project, box):
    machines = [box(gpus=2).machine, box(gpus=2).machine]
    project.config("python -c 'import absent'", machines=machines, space=grid(500))
    said = project.run(expect=1).said
    assert "Stopped early" in said
    assert "No module named 'absent'" in said
    assert len(results(project)) < 50


def test_machines_share_one_home(project, box):
    first = box(gpus=2)
    boxes = [first, *(box(gpus=2, work_dir=str(first.work_dir)) for _ in range(2))]
    project.write("data.txt", "x" * 3_000_000)
    project.config(
        "cp data.txt {{output_dir}}/{{x}}; echo {{x}}; python clocked.py gate",
        machines=[each.machine for each in boxes],
        space=grid(9),
        artifacts=["*"],
    )
    run = project.start()
    started(project, 6)
    kill(run)
    first.crash()
    first.plug()
    run = project.start("resume", project.run_dir)
    assert {note["home"] for note in started(project, 8)[6:]} == {first.home}
    project.open_gate()
    assert "same machine" not in ends(run)
    assert sorted(row.attempts for row in results(project)) == [1] * 7 + [2] * 2
    for row in results(project):
        (copy,) = (project.run_dir / f"trials/{row.number}/artifacts").iterdir()
        assert (copy.name, copy.stat().st_size) == (str(row.parameters["x"]), 3_000_000)
        assert project.log(row.number) == f"{row.parameters['x']}\n"


def test_two_aliases_for_one_machine_share_its_gpus(project, box):
    one = box(gpus=2)
    config = project.home / "ssh_config"
    config.write_text(one.server.block("alpha") + one.server.block("beta"))
    project.environ["REMOTETRIAL_SSH_CONFIG"] = str(config)
    machines = [{"host": name, "work_dir": str(one.work_dir)} for name in ("alpha", "beta")]
    project.config("python clocked.py 2", machines=machines, space=grid(12))
    assert "are the same machine" in project.run().said
    assert project.most_at_once(lambda note: note["gpus"]) == {"0": 1, "1": 1}
    assert [(row.state, row.attempts) for row in results(project)] == [("succeeded", 1)] * 12
    until(lambda: not one.processes())
