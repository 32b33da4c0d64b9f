"""A run's folder that is copied, moved, or looked at from another host."""

import json
import os
import shutil
import signal
import time

import pytest

from remotetrial.record.lock import BEAT, STALE
from tests.faults.lab import ends, grid, kill, mounted_again, ran_apart, results, started, states
from tests.support.waiting import until

GATED = "python clocked.py gate; echo v=$V"


@pytest.fixture
def left(project, box):
    """The machine of a run whose dispatcher died while its first trial ran."""
    one = box()
    keys = {"space": grid(2), "env": {"V": "1"}, "metric_pattern": "v={{v}}"}
    project.config(GATED, machines=[one.machine], **keys)
    run = project.start()
    started(project, 1)
    kill(run)
    until(lambda: not one.runner())
    return one


def test_a_copy_is_refused_while_its_original_is_there(project, left, tmp_path):
    copy = shutil.copytree(project.run_dir, tmp_path / "copy")
    for words in (["resume", copy, "--set", "env.V=2"], ["stop", copy]):
        assert f"which is in {project.run_dir}" in project.call(*words, expect=2).said
    project.open_gate()
    project.call("resume", project.run_dir)
    assert [(row.value, row.attempts) for row in results(project)] == [(1, 1), (1, 1)]


def test_a_copy_on_another_computer_is_refused_by_the_machine(project, left, tmp_path):
    copy = shutil.copytree(project.run_dir, tmp_path / "copy")
    run = project.start("resume", project.run_dir)
    until(left.runner)
    shutil.rmtree(project.home / ".remotetrial")  # nothing here leads to the original now
    said = project.call("resume", copy, "--set", "env.V=2", expect=1).said
    assert "another copy of this run's folder has been resumed on it" in said
    project.open_gate()
    ends(run)
    assert [(row.value, row.attempts) for row in results(project)] == [(1, 1), (1, 1)]


def test_a_moved_folder_stays_the_same_run(project, left, tmp_path):
    run = project.status()["id"]
    moved = shutil.copytree(project.run_dir, tmp_path / "moved")
    shutil.rmtree(project.run_dir)
    project.run_dir = moved
    project.open_gate()
    project.call("resume", moved)
    assert [(row.value, row.attempts) for row in results(project)] == [(1, 1), (1, 1)]
    assert "2 succeeded" in project.call("status", run).said


def test_a_folder_that_is_moved_while_live_is_named_as_such(project, box, tmp_path):
    project.config(GATED, machines=[box().machine])
    run, before = project.start(), project.run_dir
    started(project, 1)
    project.run_dir = before.rename(tmp_path / "moved")
    project.open_gate()
    said = ends(run, 1)
    assert "was moved or removed" in said and "Make room" not in said and not before.exists()
    project.call("resume", project.run_dir)
    assert [(row.state, row.attempts) for row in results(project)] == [("succeeded", 1)]


def test_another_host_can_watch_change_and_stop_a_run(request, project, box, tmp_path):
    if ran_apart(request, required=True):
        return
    (real := tmp_path / "real").mkdir()
    here, there = tmp_path / "here", tmp_path / "there"
    with mounted_again(real, here), mounted_again(real, there):
        project.config(GATED, machines=[box(gpus=2).machine], space=grid(3), concurrency=1)
        project.environ["HOME"], project.run_dir = str(here), here / "run"
        run = project.start()
        until(lambda: states(project) == ["running"])
        (project.home / ".remotetrial").symlink_to(there / ".remotetrial")
        project.environ["HOME"], project.run_dir = str(there), there / "run"
        log = (real / "run/journal.sqlite-wal").stat().st_ino

        assert (
            f"Its dispatcher is on {os.uname().nodename}"
            in project.call("status", there / "run").said
        )
        assert (project.status()["state"], project.status()["counts"]["running"]) == ("running", 1)
        assert "running" in project.call("ls").said
        assert f"on {os.uname().nodename}" in project.call("resume", there / "run", expect=1).said
        project.call("set", there / "run", "concurrency=2")
        until(lambda: project.status()["counts"]["running"] == 2)
        assert (real / "run/journal.sqlite-wal").stat().st_ino == log
        project.call("stop", there / "run")
        run.wait(60)
        until(lambda: project.status()["state"] == "stopped")
        project.open_gate()
        project.call("resume", there / "run")
        assert project.status()["counts"]["succeeded"] == 3


def test_a_dispatcher_on_another_host_is_dead_once_its_lock_goes_untouched(project, left):
    lock = project.run_dir / "lock"
    lock.write_text(json.dumps({**json.loads(lock.read_text()), "host": "login2", "boot": "its"}))
    assert project.status()["state"] == "running"
    assert "on login2" in project.call("resume", project.run_dir, expect=1).said
    os.utime(lock, (time.time() - STALE,) * 2)
    assert project.status()["state"] == "interrupted"
    assert (project.run_dir / "journal.sqlite-wal").exists()
    project.open_gate()
    project.call("resume", project.run_dir)
    assert states(project) == ["succeeded"] * 2


def test_a_dispatcher_that_was_taken_for_dead_leaves_its_successors_journal_alone(
    request, project, box, tmp_path
):
    if ran_apart(request, required=True):
        return
    (real := tmp_path / "real").mkdir()
    here, there = tmp_path / "here", tmp_path / "there"
    with mounted_again(real, here), mounted_again(real, there):
        project.config(GATED, machines=[box().machine], space=grid(8))
        project.environ["HOME"], project.run_dir = str(here), here / "run"
        old = project.start()
        until(lambda: states(project) == ["running"])
        old.send_signal(signal.SIGSTOP)
        stopped = time.time()
        try:
            until(lambda: time.time() > stopped + BEAT)
            os.utime(real / "run/lock", (time.time() - STALE - 9,) * 2)
            project.environ["HOME"], project.run_dir = str(there), there / "run"
            until(lambda: project.status()["state"] == "interrupted")
            new = project.start("resume", project.run_dir)
            for number in range(4):
                project.open_gate(number)
            started(project, 5)
        finally:
            old.send_signal(signal.SIGCONT)
        assert "was resumed on" in ends(old, 1)
        for number in range(4, 7):
            project.open_gate(number)
        until(lambda: len(project.clock("start")) == 8 or new.poll() is not None)
        assert new.poll() is None, new.said()
        kill(new)
        project.open_gate()
        project.call("resume", project.run_dir)
        assert states(project) == ["succeeded"] * 8
        assert len(project.clock("start")) == 8
