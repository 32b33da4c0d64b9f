from tests.support.sshd import gpus_of, hosts
from tests.support.waiting import until


def test_a_run_with_more_trials_than_gpus_is_quiet_and_counts_its_trials(project):
    with hosts("asyncssh", gpus=4) as (machine,):
        space = {"n": list(range(6))}
        project.config("python3 clocked.py gate {{n}}", machines=[machine], gpus=1, space=space)
        run = project.start()
        until(lambda: len(project.clock("start")) == 4)
        before, probes = run.said(), gpus_of(machine).probes
        until(lambda: gpus_of(machine).probes > probes + 1)  # longer than a notice waits
        said = project.call("status").stdout
        assert "Queued behind this run's 4 running trials." in said
        assert "GPUs 0-3: running 4 trials" in said
        assert run.said() == before
        project.open_gate()
        assert run.wait() == 0
