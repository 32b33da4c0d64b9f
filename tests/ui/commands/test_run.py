import re
import shlex
import signal

import attrs

from remotetrial.testing import simulated_hosts
from tests.support.waiting import until
from tests.ui.samples import is_inert


def test_a_pipe_gets_a_line_for_each_trial_and_a_summary(ended):
    said = ended.ran.stdout
    assert all(f"trial {number} succeeded on local" in said for number in range(4))
    assert "4 succeeded, 1 failed" in said
    assert re.findall(r"\[(\d)/5", said) == list("12345")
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
    until(lambda: [each["state"] for each in project.status()["machines"]] == ["up"])
    status = until(lambda: (found := project.status())["waiting"] and found)
    assert (status["state"], status["counts"]["running"]) == ("running", 1)
    assert status["counts"]["waiting"] == 2
    assert status["machines"] == [{"name": "local", "state": "up", "reason": None}]
    assert "waits: `concurrency` is 1" in project.call("status").stdout
    assert "has not started" in project.call("logs", 2, expect=None).stderr

    follower = project.start("logs", "0", "-f")
    until(lambda: follower.said() == "early\n")
    project.open_gate(0)
    assert (follower.wait(60), follower.said()) == (0, "early\nlate\n")

    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert f"remotetrial resume {status['id']}" in process.said()
    status = project.status()
    assert (status["state"], status["counts"]["waiting"]) == ("stopped", 2)
    assert "1 succeeded, 2 waiting" in process.said()


def test_from_a_missing_module_to_a_run_without_values(project):
    project.write("train.py", "import elsewhere")
    project.write("lib/elsewhere.py", "print('Test accuracy: 0.9')")
    keys = {"metric_pattern": "accuracy=(.*)", "artifacts": ["model.pkl"]}
    project.config("python3 train.py", gpus=0, **keys)
    said = project.run("--try", expect=1).said
    assert "cannot import elsewhere. Activate an environment" in said
    assert said.count("Traceback") == 1

    project.config("python3 train.py", gpus=0, setup='export PYTHONPATH="$PWD/lib"', **keys)
    [words] = re.findall("To follow the file, add: (.*)", project.call("resume", expect=1).stderr)
    done = project.call("resume", "--retry-failed", *shlex.split(words))
    assert "left no file that matches `artifacts` (model.pkl)" in done.stderr
    assert "No trial has a value. Trial 0: no line of its output gave a number" in done.stdout
    assert "--set 'metric_pattern=Test accuracy:{{test_accuracy}}'" in done.stderr
    said = project.call("resume").said
    assert "no trial is left to run: 1 succeeded" in said
    assert "differs" not in said
    assert project.call("ls").stdout.endswith(" config.yml: python3 train.py\n")


def test_a_machine_that_never_worked_is_named_at_the_end_and_left_out_of_gc(project, pair):
    broken = attrs.evolve(pair[0], python="/no/python")
    project.config("python3 clocked.py gate", gpus=0, machines=["local", broken])
    process = project.start()
    until(lambda: "It is left out" in process.said())
    project.open_gate()
    assert process.wait(60) == 0
    assert f"Left out: {broken.name}." in process.said()
    project.call("gc")


def test_a_machine_with_no_gpu_is_named_only_beside_one_that_has_some(project):
    with simulated_hosts(1, gpus=0) as bare, simulated_hosts(1, gpus=1) as equipped:
        project.config(machines=bare)
        assert project.call("run", "config.yml").stderr == ""
        keys = {"machines": bare + equipped, "space": {"n": [1, 2, 3, 4]}, "slots": 1}
        project.config("python3 clocked.py 2 {{n}}", **keys)
        assert f"{bare[0].name} has no GPU" in project.run().stderr


def test_a_failed_setup_is_shown_once(project, pair):
    project.config(gpus=0, setup="echo no $((6 * 7)); false", machines=pair)
    assert project.run(expect=1).said.count("no 42") == 1


def test_a_stopped_run_has_not_wholly_failed(project):
    command = "test {{x}} = 2 && python3 clocked.py gate"
    project.config(command, gpus=0, concurrency=1, space={"x": [1, 2]})
    process = project.start()
    until(project.clock)
    project.call("stop")
    assert process.wait(60) == 3


def test_after_a_closed_terminal_status_and_logs_point_to_resume(project):
    project.config("python3 clocked.py gate", gpus=0)
    process = project.start()
    until(lambda: project.clock() and project.status()["counts"]["running"])
    process.send_signal(signal.SIGHUP)
    process.wait(60)
    project.open_gate()
    assert "may have ended since. `resume` collects" in project.call("status").stdout
    assert "See `resume`" in project.call("logs", 0).stderr
    project.call("resume")


def test_resume_tells_of_old_code_failed_trials_and_an_earlier_unfinished_run(project):
    project.write("train.sh", "echo v=$1; test $1 != 3")
    keys = {"gpus": 0, "metric_pattern": "v=(.*)", "space": {"x": [1, 2, 3, 4]}, "search": "grid"}
    project.config("python3 clocked.py gate", gpus=0)
    first = project.start()
    until(project.clock)
    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 130

    project.config("sh train.sh {{x}}", trials=3, **keys)
    assert "set `goal`" in project.call("run", "config.yml", expect=3).stdout
    project.write("train.sh", "echo edited")
    said = project.call("resume", expect=3).said
    assert f"earlier run is unfinished: remotetrial resume {project.status()['id']}" in said
    assert "--retry-failed" in said and "has changed" not in said
    said = project.call("resume", "--set", "trials=4", expect=3).said
    assert "train.sh has changed, but `resume` keeps the run's copy" in said
    assert project.call("logs", 3).stdout == "v=4\n"
