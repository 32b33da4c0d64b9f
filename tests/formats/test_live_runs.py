"""A run whose trials an earlier release left running."""

from tests.support.releases import leave_live_trials, take_over
from tests.support.sshd import hosts


def test_no_trial_of_the_first_release_runs_twice(project):
    with hosts("sshd") as (machine,):
        leave_live_trials(project, machine, concurrency=2)
        take_over(project, running=2)
        project.call("resume", "--set", r"metric_pattern=early={{x}}")
    assert [row["value"] for row in project.export()] == [1, 1, 1]
