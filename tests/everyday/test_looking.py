"""`watch`, `wait`, `status`, `results` and `on_end`."""

import csv
import json
import re
import signal

import pytest

import remotetrial as rt
from tests.everyday.desk import all_gone, ask, defaults, latest, queue
from tests.faults.lab import ends, grid, says, started
from tests.support.waiting import until
from tests.ui.terminal import on_terminal

VALUES = {"metric_pattern": "step {{step}} v={{v}}", "goal": "maximize"}
GATED = "echo step 7 v={{x}}; python clocked.py gate"


def sweep(project, name, points, **keys):
    keys = {"metric_pattern": "v={{v}}", "goal": "maximize", "name": name, "gpus": 0, **keys}
    project.config("echo v={{x}}; test {{x}} != 13", space=points, **keys)
    project.call("run", "config.yml", expect=None)
    return latest(project)


def test_watch_shows_the_live_view_and_ctrl_c_leaves_the_run_alone(project, box):
    project.config(GATED, machines=[box().machine], space=grid(3), name="night", **VALUES)
    run = project.start()
    started(project, 1)
    with on_terminal(project, "watch", "night") as terminal:
        assert re.search(r"GPU 0 trial 0", terminal.shows(r"\n +0  \S+ +0 +\d+ s +7 +0 +x=0"))
        project.open_gate(0)
        terminal.shows(r"1/3(.|\n)*Best +0  trial 0")
        terminal.child.sendintr()
        assert "It goes on" in terminal.ends(130)
    lines = project.start("watch", "night")
    says(lines, "1 succeeded, 1 running, 1 waiting")
    project.open_gate()
    assert "trial 2 succeeded" in ends(lines) and "Best: trial 2" in lines.said()
    ends(run)


def test_status_lists_the_running_trials(project, box):
    one = box()
    project.config(GATED, machines=[one.machine], space={"x": [5]}, **VALUES)
    project.start()
    line = {"trial": 0, "machine": one.name, "gpus": [0], "step": 7, "value": 5}
    until(lambda: (project.status() or {}).get("running") == [line])
    assert re.search(rf"\n0 +{one.name} +0 +\S+ s +7 +5\n", project.call("status").stdout)


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"command": "python clocked.py gate"}, 0),
        ({"command": "python clocked.py gate; exit {{x}}"}, 3),
        ({"command": "python clocked.py gate; exit 9"}, 1),
        ({"gpus": 9}, 2),
        ({"command": "python clocked.py gate"}, 130),
    ],
)
def test_wait_has_the_status_of_run(project, keys, status):
    project.config(**keys, space=grid(2))
    run = project.start()
    until(project.status)
    waiting = project.start("wait", project.run_dir)
    if status == 130:
        started(project, 1)
        run.send_signal(signal.SIGINT)
    else:
        project.open_gate()
    ends(run, status)
    ends(waiting, status)


def test_a_name_means_the_latest_run_of_that_name(project, monkeypatch):
    _, second, _ = (sweep(project, name, {"x": [1]}) for name in ("a b", "a b", "c"))
    assert ask(project, "status", "a b")["id"] == second
    assert project.call("logs", "a b").stdout == "v=1\n"
    monkeypatch.setenv("HOME", str(project.home))
    assert rt.load("a b").dir.name == second


def test_results_ranks_several_runs_together(project):
    adam = sweep(project, "adam", {"x": [1, 13, 30], "same": ["s"]})
    sgd = sweep(project, "sgd", {"x": [20], "same": ["s"], "text": ["=a\x1b[2Jb"]})
    points = ask(project, "results", "adam", "sgd")
    assert [(p["run"], p["trials"], p["value"]) for p in points] == [
        (adam, [2], 30), (sgd, [0], 20), (adam, [0], 1),
    ]  # fmt: skip
    assert list(points[0]) == ["run", "trials", "parameters", "value", "std", "metrics", "pareto"]
    head, first, second, *rest = project.call(
        "results", "adam", "sgd", "-n", "2"
    ).stdout.splitlines()
    assert head.split() == ["RANK", "RUN", "TRIAL", "VALUE", "x", "text"]
    assert first.split() == ["1", adam, "(adam)", "2", "30", "30"] and "\x1b" not in second
    assert rest == ["And 1 more, which `-n 3` shows.", "Not ranked, 1 trial: 1 failed."]
    exported = project.call("export", "adam", "sgd", "--format", "csv").stdout.splitlines()
    assert [row["run"] for row in csv.DictReader(exported)] == [adam] * 3 + [sgd]


def test_results_does_not_rank_what_cannot_be_compared(project):
    sweep(project, "up", {"x": [1]})
    sweep(project, "down", {"x": [2]}, goal="minimize")
    sweep(project, "other", {"x": [2]}, metric_pattern="v={{loss}}")
    sweep(project, "aimless", {"x": [3, 4]}, goal=None)
    assert "no common ranking" in project.call("results", "up", "down", expect=2).stderr
    assert "different metrics" in project.call("results", "up", "other").stdout
    said = project.call("results", "aimless").stdout
    assert "no `goal`" in said and "RANK" not in said


def test_a_warning_travels_into_results(project):
    project.config("echo v=1; (sleep 60 &)", metric_pattern="v={{v}}", goal="maximize")
    project.run()
    assert "1 (warning)" in project.call("results").stdout
    assert "background" in ask(project, "results")[0]["warnings"][0]


def test_on_end_reads_the_status_as_text(project):
    name = "$(touch pwned)'\""
    keys = {"name": name, "space": {"x": [3]}, "metric_pattern": "v={{v}}", "goal": "maximize"}
    project.config("echo v={{x}}", on_end="sleep 1; cat >> told", **keys)
    project.call("run", project.code / "config.yml", "--detach", cwd=project.home)
    project.call("wait")
    project.call("resume")  # which has nothing to do, and so nothing to tell
    assert json.loads((project.code / "told").read_text()) == ask(project, "status")
    assert not list(project.home.parent.rglob("pwned"))


def test_a_failing_hook_is_reported_and_changes_no_result(project):
    project.config(on_end="echo no network; exit 6")
    assert "no network\n`on_end` failed: exit status 6." in project.run().stderr
    assert "`on_end` failed" in project.call("status").stdout
    assert project.status()["state"] == "finished"


def test_each_queued_job_and_a_pool_call_their_own_hook(project):
    defaults(project, on_end=f"cat > {project.board}/$$.json")
    jobs = [queue(project, "true"), queue(project, "false")]
    with rt.Pool(dir=project.run_dir, on_end=f"cat > {project.board}/pool.json") as pool:
        pool.submit("true").result()
    assert all_gone(project)
    told = {
        each["id"]: each
        for each in (json.loads(p.read_text()) for p in project.board.glob("*.json"))
    }
    assert [told.pop(job)["counts"]["failed"] for job in jobs] == [0, 1]
    assert [each["state"] for each in told.values()] == ["finished"]


@pytest.mark.parametrize(
    ("word", "meant"), [("stauts", "`status`"), ("kill", "`stop`"), ("a.yml", "run a.yml")]
)
def test_a_mistyped_command_gets_a_suggestion(project, word, meant):
    assert meant in project.call(word, expect=2).stderr
