"""Runs that an earlier release began, taken from Git's history, and left with live trials."""

import subprocess

from tests.support.needs import ROOT, need
from tests.support.waiting import until

FIRST = "4786385"


def leave_live_trials(project, machine, **keys):
    """The first release starts a sweep of three trials, and is killed while some run."""
    source = project.home / "release"
    source.mkdir()
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", FIRST, "remotetrial"], capture_output=True
    )
    need("history", archive.returncode == 0, f"use a clone that has commit {FIRST}")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    command = "echo early=1; python3 clocked.py gate; echo acc={{x}}"
    keys |= {"metric_pattern": r"acc=(\d)", "space": {"x": [5, 6, 7]}, "goal": "maximize"}
    project.config(command, machines=[machine], **keys)
    today = project.environ
    project.environ = {**today, "PYTHONPATH": str(source)}
    process = project.start()
    until(lambda: len(project.clock("start")) == keys["concurrency"])
    assert "warnings" not in project.export()[0]  # so this is not today's code
    process.kill()
    process.wait()
    project.environ = today


def take_over(project, running):
    process = project.start("resume", project.run_dir)
    until(lambda: [each for each in project.status()["machines"] if each["state"] == "up"])
    assert len(project.clock("start")) == running and not project.clock("end")
    project.open_gate()
    assert process.wait(120) == 0, process.said()
    assert [(row["value"], row["attempts"]) for row in project.export()] == [(5, 1), (6, 1), (7, 1)]
    assert sorted(note["trial"] for note in project.clock("start")) == [0, 1, 2]
    assert project.log(0) == "early=1\nacc=5\n"
