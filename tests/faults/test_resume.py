"""A dispatcher that dies, and the commands that act on a run from another terminal."""

import json
import signal

import pytest

from tests.faults.lab import ends, grid, hook, is_alive, kill, results, says, started, states
from tests.support.sweeps import as_keys
from tests.support.waiting import until

KILLER = """
import os, signal
from remotetrial.engine.trials import cleanup
from remotetrial.engine.trials.attempts import Attempts
from remotetrial.remote.link import Link
from remotetrial.record import Journal

cleanup._GATHER = 0

def die(owner, name, when, condition):
    original = getattr(owner, name)
    def patched(self, *arguments):
        is_due = bool(condition(self, *arguments))
        if is_due and when == "before":
            os.kill(os.getpid(), signal.SIGKILL)
        original(self, *arguments)
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)
    setattr(owner, name, patched)

def commit(when, condition):
    die(Journal, "commit", when, condition)

def send(when, op):
    mark = b'"op":"%s"' % op.encode()
    die(Link, "_flush", when, lambda link: any(mark in frame for frame in link._outbox))

def hear(when, op):
    die(Attempts, "heard", when, lambda _, host, message, blob: message["op"] == op)

group = lambda journal: any("jobs" in sql for sql, _ in journal._statements)
attempt = lambda journal: journal._attempts
beginning = lambda journal: any(row.started for row in journal._attempts)
report = lambda journal: journal._reports
result = lambda journal: any(row.outcome for row in journal._attempts)
"""
STEPS = [
    'commit("before", group)',
    'commit("before", attempt)',
    'commit("after", attempt)',
    'send("after", "start")',
    'hear("after", "began")',
    'commit("after", beginning)',
    'hear("after", "data")',
    'commit("after", report)',
    'hear("after", "ended")',
    'commit("before", result)',
    'commit("after", result)',
    'send("before", "forget")',
    'send("after", "forget")',
]


@pytest.mark.parametrize("step", STEPS)
def test_death_at_each_step_from_journal_to_acknowledgement(project, box, step):
    one = box(gpus=0, slots=1)
    project.config(
        'echo {{x}} >> "$BOARD/ran"; echo v=1; echo v={{x}}; echo {{x}} > {{output_dir}}/model',
        machines=[one.machine],
        space=grid(3),
        metric_pattern=r"v=(\d)",
        artifacts=["model"],
    )
    hook(project, KILLER + step)
    project.run(expect=-signal.SIGKILL)
    hook(project, "")
    project.call("resume", project.run_dir)
    assert sorted((project.board / "ran").read_text().split()) == ["0", "1", "2"]
    rows = results(project)
    assert sorted(row.parameters["x"] for row in rows) == [0, 1, 2]
    for row in rows:
        x = row.parameters["x"]
        assert (row.state, row.attempts, row.value) == ("succeeded", 1, x)
        assert [each.value for each in row.intermediate] == [1, x]
        assert project.log(row.number) == f"v=1\nv={x}\n"
        assert (project.run_dir / f"trials/{row.number}/artifacts/model").read_text() == f"{x}\n"


@pytest.mark.parametrize("search", [{"name": "random"}, {"name": "tpe", "n_startup_trials": 1}])
def test_resume_adopts_live_trials_collects_ended_ones_and_is_alone(project, box, search):
    one = box(gpus=2)
    project.config(
        "python clocked.py gate; echo {{x}}",
        machines=[one.machine],
        space={"x": {"uniform": [0, 1]}},
        search={**search, "seed": 1},
        metric_pattern=".+",
        goal="minimize",
        trials=5,
    )
    run = project.start()
    started(project, 2)
    assert "already running" in project.call("resume", project.run_dir, expect=1).said
    kill(run)
    assert project.status()["state"] == "interrupted"
    project.open_gate(0)
    until(lambda: project.clock("end"))
    run = project.start("resume", project.run_dir)
    started(project, 3)
    until(lambda: states(project) == ["succeeded", "running", "running"])
    project.open_gate()
    ends(run)
    rows = project.export()
    assert len({row["parameters"]["x"] for row in rows}) == len(project.clock("start")) == 5
    assert set(project.most_at_once(lambda note: note["gpus"]).values()) == {1}
    by_trial = {note["trial"]: [int(note["gpus"])] for note in project.clock("start")}
    assert {row["number"]: row["gpus"] for row in rows} == by_trial


def test_concurrency_counts_a_trial_whose_start_was_never_heard_of(project, box):
    far, near = box(), box()
    near.unplug()
    machines = [far.machine, near.machine]
    project.config("python clocked.py gate", machines=machines, space=grid(2), concurrency=1)
    hook(project, KILLER + 'hear("before", "began")')
    project.run(expect=-signal.SIGKILL)
    hook(project, "")
    started(project, 1)
    far.unplug()
    near.plug()
    run = project.start("resume", project.run_dir)
    until(lambda: "concurrency" in json.dumps(project.status()["waiting"]))
    far.plug()
    project.open_gate()
    ends(run)
    assert project.most_at_once() == {None: 1}


def test_secrets_are_read_again_but_not_needed_to_stop(project, box):
    one = box()
    project.environ["TOKEN"] = "first-secret"
    project.config(
        'echo $T >> "$BOARD/seen"; python clocked.py gate',
        machines=[one.machine],
        env={"T": "${TOKEN}"},
    )
    run = project.start()
    (note,) = started(project, 1)
    kill(run)
    del project.environ["TOKEN"]
    assert "export TOKEN" in project.call("resume", project.run_dir, expect=2).said
    assert is_alive(note["pid"])
    project.call("stop", project.run_dir)
    assert not is_alive(note["pid"])
    project.environ["TOKEN"] = "second-secret"
    project.open_gate()
    project.call("resume", project.run_dir)
    assert (project.board / "seen").read_text().split() == ["first-secret", "second-secret"]
    kept = [path for top in (project.run_dir, one.work_dir) for path in top.rglob("*")]
    assert not [path for path in kept if path.is_file() and b"t-secret" in path.read_bytes()]


def test_retry_failed_runs_only_those_on_the_fixed_code(project):
    project.write("job.sh", 'echo $1 >> "$BOARD/ran"; [ $1 = 0 ]')
    project.config("sh job.sh {{x}}", space=grid(2), gpus=0)
    project.run(expect=3)
    project.write("job.sh", 'echo fixed$1 >> "$BOARD/ran"')
    project.call("resume", project.run_dir, "--retry-failed")
    assert sorted((project.board / "ran").read_text().split()) == ["0", "1", "fixed1"]
    assert [(row.state, row.attempts) for row in results(project)] == [
        ("succeeded", 1),
        ("succeeded", 2),
    ]


def test_a_detached_run_gains_and_drains_machines_and_stops(project, box):
    old, new = box(), box()
    (project.home / "new.yml").write_text(json.dumps([as_keys(new.machine)]))
    project.config("python clocked.py gate", machines=[old.machine], space=grid(4))
    assert "in the background" in project.run("--detach").said
    started(project, 1)
    project.call("set", project.run_dir, "machines=new.yml", cwd=project.home)
    started(project, 2)
    project.open_gate(0)
    until(lambda: not old.processes())
    project.call("stop", project.run_dir, "--trial", 1)
    notes = started(project, 3)
    assert [note["home"] for note in notes] == [old.home, new.home, new.home]
    project.call("stop", project.run_dir)
    assert states(project) == ["succeeded", "cancelled", "waiting"]
    until(lambda: not new.processes())
    assert "resume" in (project.run_dir / "dispatcher.log").read_text()
    project.open_gate()
    project.call("resume", project.run_dir)
    assert states(project) == ["succeeded", "cancelled", "succeeded", "succeeded"]
    assert not old.processes()


SAVES = "f={{output_dir}}/steps; echo {{x}} >> $f; python clocked.py gate; echo v=$(wc -l < $f)"


@pytest.mark.parametrize(("lost_after", "steps"), [(600, 2), (1, 1)])
def test_a_stopped_trial_waits_for_the_machine_that_has_its_files(project, box, lost_after, steps):
    home, other = box(), box()
    keys = {"space": grid(1), "metric_pattern": "v={{v}}", "lost_after": lost_after}
    project.config(SAVES, machines=[home.machine, other.machine], **keys)
    other.unplug()
    project.start()
    started(project, 1)
    project.call("stop", project.run_dir)
    home.unplug()
    other.plug()
    project.open_gate()
    run = project.start("resume", project.run_dir)
    if steps == 2:
        says(run, f"It waits for {home.name}, which has its output folder")
        home.plug()
    assert (f"Trial 0 moves from {home.name} to {other.name}" in ends(run)) == (steps == 1)
    assert [row.value for row in results(project)] == [steps]
