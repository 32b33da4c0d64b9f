import signal
import time
from pathlib import Path

import attrs
import pytest

from remotetrial.testing import simulated_hosts
from tests.support.waiting import until
from tests.ui.terminal import on_terminal

CHECKPOINT = "echo weights >{{output_dir}}/model.pt"


@pytest.fixture
def work(project):
    """This computer's `work_dir`."""
    return project.home / ".cache/remotetrial"


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_outputs_go_only_with_consent(project, work):
    project.config(CHECKPOINT, gpus=0)
    project.run()
    [model] = work.rglob("model.pt")
    assert list(work.rglob("clocked.py"))

    assert "`gc --yes`" in project.call("gc").stdout
    assert model.exists()
    assert not list(work.rglob("clocked.py"))
    for answer, stays in (("", True), ("y", False)):
        with on_terminal(project, "gc") as terminal:
            assert f"8 B of run {project.status()['id']}" in terminal.shows(r"\[y/N\]")
            terminal.child.sendline(answer)
            terminal.ends(0)
        assert model.exists() == stays
    assert not files(work)
    assert project.export()[0]["state"] == "succeeded"


def test_what_a_trial_wrote_beside_the_code_is_an_output(project, work):
    project.config("sleep 0.05; touch -t 200101010000 model.pt", gpus=0)
    project.run()
    project.call("gc")
    assert list(work.rglob("model.pt"))


def test_live_and_resumable_runs_keep_everything(project, work):
    project.config(f"{CHECKPOINT}; python3 clocked.py gate", gpus=0)
    process = project.start()
    until(project.clock)
    before = files(work)
    assert "it is running" in project.call("gc", "--yes").stdout
    assert files(work) >= before

    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    before = files(work)
    assert "it can be resumed" in project.call("gc", "--yes").stdout
    assert files(work) == before


def test_another_computer_s_run_is_kept_and_a_cut_off_visit_is_not(project, work):
    project.config(CHECKPOINT, gpus=0)
    project.run()
    (project.home / ".remotetrial/runs" / project.status()["id"]).unlink()
    theirs = files(work)
    old, fresh = (work / f"runs/visit-{time.time() - age:.0f}-0123abcd" for age in (90000, 60))
    old.mkdir()
    fresh.mkdir()
    project.call("run", "config.yml")
    assert "that this computer does not know" in project.call("gc", "--yes").stdout
    assert files(work) == theirs
    assert (old.exists(), fresh.exists()) == (False, True)


def test_a_machine_out_of_reach_holds_no_other_up(project, pair):
    with simulated_hosts(1) as [gone]:
        machines = [attrs.evolve(each, slots=1) for each in (pair[0], gone)]
        project.config("python3 clocked.py 2", gpus=0, space={"x": [1, 2]}, machines=machines)
        project.run()
    assert files(Path(pair[0].work_dir))
    assert project.call("gc", expect=1).stderr.startswith(gone.name)
    assert not files(Path(pair[0].work_dir))
