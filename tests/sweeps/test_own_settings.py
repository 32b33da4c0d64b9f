"""Submits whose `env` or `timeout` is their own share one group, and lose nothing by it."""

import json
import os
import subprocess
import sys

import pytest

import remotetrial as rt
from remotetrial.record import Reader, RunFolder
from tests.support.waiting import until


def test_each_trial_has_its_own_and_keeps_them_for_rerun(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    machine = rt.Machine(env={"M": "the machine's"})
    with rt.Pool([machine], dir=project.run_dir) as pool:
        trials = [
            pool.submit('echo "$N $M"', gpus=0, env={"N": n, "M": "x"}, timeout=60 + n)
            for n in range(3)
        ]
        late = pool.submit('echo "$N"; sleep 60', gpus=0, env={"M": "x"}, timeout=0.2)
        with pytest.raises(rt.TrialError, match=r"timeout of 0\.2 s"):
            late.result()
        assert [each.result() and each.logs() for each in trials] == [
            f"{n} the machine's\n" for n in range(3)
        ]
        assert late.logs() == "\n"
        assert pool.submit(lambda: os.environ["N"], gpus=0, env={"N": "f"}).result().value == "f"
    with Reader(RunFolder(project.run_dir)) as reader:
        assert len(reader.groups()) == 3  # one for each program
    config = json.loads(project.call("show", project.run_dir, "2", "--json").stdout)["config"]
    assert (config["env"]["N"], config["timeout"]) == ("2", 62)
    assert "2 the machine's" in project.call("rerun", project.run_dir, "2").said


def test_resume_overrides_them(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    with rt.Pool(dir=project.run_dir) as pool, pytest.raises(rt.TrialError):
        pool.submit("sleep 0.5; [ $N$M = 21 ]", gpus=0, env={"N": 1, "M": 1}, timeout=0.1).result()
    project.call("resume", "--retry-failed", "--set", "env.N=2", "--set", "timeout=1m")


def test_a_timeout_that_resume_removes_still_ends_the_attempt_that_began_with_it(project):
    project.config('touch "$BOARD/began"; sleep 60', gpus=0, timeout=1.5, retries=0)
    run = project.start()
    until((project.board / "began").exists)
    run.kill()
    run.wait()
    project.call("resume", project.run_dir, "--set", "timeout=null", expect=None)
    assert [(row["state"], row["reason"]) for row in project.export()] == [
        ("failed", "it passed its timeout of 1.5 s")
    ]


def test_many_kinds_wait_their_turn_and_let_smaller_ones_pass(project, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(project.home))
    gate, order = tmp_path / "gate", tmp_path / "order"
    with rt.Pool([rt.Machine(slots=2)], dir=project.run_dir) as pool:
        large = {"gpus": 0, "cpus": len(os.sched_getaffinity(0))}
        pool.submit(f"until [ -e {gate} ]; do sleep 0.02; done", **large)
        trials = [pool.submit(f"echo {n} >>{order}", retries=n + 1, **large) for n in range(20)]
        assert trials[-1].why() == "earlier trials of its size go first"
        trials.pop().cancel()
        assert pool.submit("true", gpus=0).result().state == "succeeded"
        gate.touch()
        assert {each.result().state for each in trials} == {"succeeded"}
    assert sorted(map(int, order.read_text().split())) == list(range(19))


SUBMITTER = """
import os, sys, remotetrial as rt
pool = rt.Pool(dir=sys.argv[1], concurrency=1)
for n in range(20):
    pool.submit(f"until [ -e {sys.argv[2]} ]; do sleep 0.02; done", gpus=0, retries=n)
os._exit(0)
"""


def test_many_kinds_wait_their_turn_after_resume_too(project):
    argv = [sys.executable, "-c", SUBMITTER, project.run_dir, project.board / "open"]
    subprocess.run(argv, env=project.environ, cwd=project.code, check=True)
    run = project.start("resume", project.run_dir)

    def waiting():
        with Reader(RunFolder(project.run_dir)) as reader:
            return reader.meta.live["waiting"] if reader.meta.generation > 1 else []

    until(lambda: {"trial": 19, "reason": "earlier trials of its size go first"} in waiting())
    project.open_gate()
    assert run.wait(60) == 0
    assert [row["state"] for row in project.export()] == ["succeeded"] * 20
