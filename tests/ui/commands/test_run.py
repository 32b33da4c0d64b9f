import signal

from tests.support.waiting import until
from tests.ui.samples import is_inert


def test_a_pipe_gets_a_line_for_each_trial_and_a_summary(ended):
    said = ended.ran.stdout
    assert all(f"trial {number} succeeded on local" in said for number in range(4))
    assert "4 succeeded, 1 failed" in said
    assert "Best: trial 1, value -0.5" in said
    assert "Trial 4 failed on local: exit status 1" in said


def test_hostile_parameters_and_logs_stay_text(ended):
    assert r"[red]a\x1b]0;title\x07" in ended.ran.stdout
    assert is_inert(ended.ran.said)


def test_when_every_trial_fails_the_status_is_1(project):
    project.config("echo no data >&2; exit 7", gpus=0, space={"x": [1, 2]})
    said = project.run(expect=1).stdout
    assert "(and 1 more like it): exit status 7: no data" in said


def test_try_shows_one_trial_s_output_while_it_runs(project):
    command = "echo early; python3 clocked.py gate; echo late >&2"
    project.config(command, gpus=0, space={"x": [1, 2, 3]})
    process = project.start("run", "config.yml", "--dir", project.run_dir, "--try")
    until(lambda: "early\n" in process.said())
    project.open_gate()
    assert process.wait(60) == 0
    assert process.said().index("late\n") < process.said().index("trial 0 succeeded")
    assert len(project.export()) == 1


def test_a_live_run_can_be_watched_and_ctrl_c_gives_130(project):
    command = "echo early; python3 clocked.py gate; echo late"
    project.config(command, gpus=0, concurrency=1, space={"x": [1, 2, 3]})
    process = project.start()
    until(project.clock)
    status = until(lambda: (found := project.status())["waiting"] and found)
    assert (status["state"], status["counts"]["running"]) == ("running", 1)
    assert status["counts"]["waiting"] == 2
    assert status["machines"] == [{"name": "local", "state": "up", "reason": None}]
    assert "waits: `concurrency` is 1" in project.call("status").stdout

    follower = project.start("logs", "0", "-f")
    until(lambda: follower.said() == "early\n")
    project.open_gate(0)
    assert (follower.wait(60), follower.said()) == (0, "early\nlate\n")

    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert f"remotetrial resume {status['id']}" in process.said()
    assert project.status()["state"] == "stopped"
