"""`release`, the machines' keys under `set`, and `yield_after`."""

import contextlib
import os
import subprocess
import time

import pytest

from remotetrial.record import Reader, RunFolder
from tests.faults.lab import ends, grid, kill, says, started, states
from tests.pausing.scripts import KEYS, SAVER
from tests.support.needs import need
from tests.support.sshd import gpus_of, sshd
from tests.support.sweeps import Project
from tests.support.users import real_user
from tests.support.waiting import until

GATED = "python clocked.py gate"


def shown(project):
    """Who is on each GPU of the only machine, in the live view."""
    with Reader(RunFolder(project.run_dir)) as reader:
        [gpus] = reader.meta.view["gpus"].values()
    return [who for _, _, who in gpus]


def running(project):
    return sorted(
        gpu for each in (project.status() or {}).get("running", ()) for gpu in each["gpus"]
    )


def test_release_takes_only_those_gpus_and_outlives_the_dispatcher(project, box):
    one = box(gpus=3)
    project.config(GATED, machines=[one.machine], space=grid(3))
    run = project.start()
    started(project, 3)
    for wrong, said in (
        (f"{one.name}:7", "[0, 1, 2]"),
        ("gpu9", one.name),
        (f"{one.name}:x", ":0,2"),
    ):
        assert said in project.call("release", wrong, expect=2).stderr
    assert "--for" in project.call("release", one.name, "--for", "soon", expect=2).stderr
    project.call("release", f"{one.name}:0,2")
    until(lambda: running(project) == [1])
    until(lambda: shown(project)[::2] == ["set aside"] * 2)
    kill(run)
    assert "`resume" in project.call("release", one.name, expect=2).stderr
    run = project.start("resume")
    project.open_gate()
    ends(run)
    assert [note["gpus"] for note in project.clock("start")[3:]] == ["1", "1"]


def test_when_done_lets_trials_finish_and_a_time_brings_the_gpu_back(project, box):
    one = box()
    project.config(GATED, machines=[one.machine], space=grid(2))
    run = project.start()
    started(project, 1)
    asked = time.time()
    project.call("release", project.run_dir, one.name, "--when-done", "--for", "3s")
    project.open_gate()
    ends(run)
    assert [row["attempts"] for row in project.export()] == [1, 1]
    assert project.clock("start")[1]["at"] > asked + 3


@pytest.mark.parametrize(
    ("change", "gpus"),
    [("leave_free=1", [0]), ("trials_per_gpu=2", [0, 0, 1, 1]), ("machines.0.gpu_indices=1", [1])],
)
def test_set_holds_a_run_and_changes_its_machines_keys(project, box, change, gpus):
    project.config(GATED, machines=[box(gpus=2).machine], space=grid(6))
    project.start()
    started(project, 2)
    project.call("set", "concurrency=0")
    project.open_gate(0)
    project.open_gate(1)
    until(lambda: "concurrency" in str(project.status()["waiting"]) and not running(project))
    assert states(project) == ["succeeded"] * 2
    project.call("set", change, "concurrency=9")
    until(lambda: running(project) == gpus)
    project.call("set", "concurrency=9")  # its answer comes after any further start
    assert running(project) == gpus


@pytest.fixture
def colleague(project, box, tmp_path):
    """A machine with 4 GPUs that our run holds, and a way to start another user's run there."""
    need("root", os.geteuid() == 0, "run as root")
    one = box(gpus=4)
    project.write("saver.py", SAVER)
    project.config(
        "python saver.py", machines=[one.machine], space=grid(6), yield_after=0.5, **KEYS
    )
    project.start()
    started(project, 4)
    with contextlib.ExitStack() as stack:
        user, gpus = stack.enter_context(real_user()), gpus_of(one.machine)
        subprocess.run(["chmod", "-R", "a+rwX", gpus.bin.parent], check=True)
        one.server.folder.chmod(0o755)
        server = stack.enter_context(sshd(user=user, env={"PATH": f"{gpus.bin}:/usr/bin:/bin"}))
        theirs = stack.enter_context(contextlib.closing(Project(tmp_path / "theirs")))

        def start(**keys):
            keys = {"space": grid(4), "gpus": 1, "resumable": True, "yield_after": 0.5, **keys}
            theirs.config("sleep 600", machines=[server.machine()], **keys)
            return theirs, theirs.start()

        yield start


def stays(condition, seconds=4):
    deadline = time.monotonic() + seconds
    until(lambda: not condition() or time.monotonic() > deadline)
    return condition()


def test_two_users_end_with_equal_shares_and_keep_them(project, colleague):
    theirs, _ = colleague()
    until(lambda: len(running(theirs)) == 2)
    assert stays(lambda: len(running(theirs)) == len(running(project)) == 2)
    assert len(project.clock("start")) == 4


def test_a_run_that_needs_two_gets_both_at_once(project, colleague):
    theirs, _ = colleague(gpus=2)
    until(lambda: len(running(theirs)) == 2)
    until(lambda: len(running(project)) == 2)
    assert len(project.clock("start")) == 4


@pytest.mark.parametrize("keys", [{"gpus": 3}, {"gpu_memory": "900GB"}])
def test_nothing_is_paused_for_a_run_that_could_not_use_its_share(project, colleague, keys):
    _, run = colleague(**keys)
    says(run, "GPU")
    assert stays(lambda: len(running(project)) == 4)
