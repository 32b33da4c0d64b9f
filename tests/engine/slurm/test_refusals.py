"""Requests that can never work end the run with their cause, and leave nothing in the queue."""

import pytest


@pytest.mark.parametrize(
    ("keys", "trial", "status", "words", "submissions"),
    [
        ({"partition": "nope"}, {}, 1, "Invalid partition name specified", 1),
        ({}, {"gpus": 3}, 1, "Requested node configuration is not available", 1),
        ({"time": "2:00:00"}, {}, 1, "). Lower `time`", 1),
        ({"gpus_per_job": 1}, {"gpus": 2}, 2, "raise `gpus_per_job`", 0),
        ({"options": ["--array=1-9"]}, {}, 2, "`--array=1-9` cannot work", 0),
        ({}, {"setup": "echo no such module; false"}, 1, "no such module", 1),
    ],
)
def test_a_refusal(project, slurm, keys, trial, status, words, submissions):
    project.environ |= slurm.env
    project.config(machines=[{"host": "local", "slurm": keys}], **trial)
    assert words in project.run(expect=status).said
    assert slurm.calls("sbatch") == submissions
    assert not slurm.queue()


def test_jobs_that_cannot_start_a_runner_are_not_asked_for_endlessly(project, slurm, tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\n[ -z "$SLURM_JOB_ID" ] && exec python3 "$@"\n')
    python.chmod(0o755)
    project.environ |= slurm.env
    project.config(machines=[{"host": "local", "python": str(python), "slurm": {}}])
    said = project.run(expect=1).said
    assert "3 jobs in a row" in said
    assert "(FAILED): No Python 3.8 or later on" in said
    assert slurm.calls("sbatch") == 3


def test_jobs_that_lose_their_name_are_cancelled_and_not_asked_for_endlessly(
    project, slurm, hurried
):
    hurried("queue.SHORTEST = 0.1")
    project.environ |= slurm.env
    project.config(machines=[{"host": "local", "slurm": {"options": "--hold --comment"}}])
    assert "each of `options` has its value" in project.run(expect=1).said
    assert slurm.calls("sbatch") == 3
    assert not slurm.queue()
