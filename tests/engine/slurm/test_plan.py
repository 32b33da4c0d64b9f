"""How many jobs the waiting trials call for."""

import pytest

from remotetrial.engine.jobs import Job, JobSpec
from remotetrial.engine.slurm.allocation import Allocation
from remotetrial.engine.slurm.plan import plan
from remotetrial.engine.slurm.sizes import Size
from remotetrial.model.machine import Machine, Slurm
from remotetrial.model.settings import EnvironmentSettings, TrialSettings


def job(number, **trial):
    return Job(number, JobSpec(trial=TrialSettings(**trial), environment=EnvironmentSettings()))


@pytest.mark.parametrize(("waiting", "jobs"), [(1, 1), (8, 1), (9, 2), (10**12, 5)])
def test_no_more_jobs_than_the_trials_can_fill(waiting, jobs):
    machine = Machine(trials_per_gpu=2, slurm=Slurm(gpus_per_job=4, max_jobs=5))
    assert len(plan(machine, {job(1, gpus=1): waiting}, [], [], ()).ask) == jobs


def test_a_running_job_is_kept_before_a_pending_one():
    pending, running = (Allocation("", Size(1, 1, None), started=each) for each in (False, True))
    both = [pending, running]
    made = plan(Machine(slurm=Slurm(max_jobs=3)), {job(1, gpus=1): 1}, both, both, ())
    assert (made.needed, made.ask) == ({running}, [])


def test_small_trials_do_not_keep_a_large_one_from_the_only_job():
    machine, small = Machine(slurm=Slurm()), Allocation("", Size(1, 1, None), started=True)
    waiting = {job(1, gpus=1): 100, job(2, gpus=4): 1}
    assert plan(machine, waiting, [small], [], ()).make_room is small
    assert [size.gpus for _, size in plan(machine, waiting, [], [], ()).ask] == [4]
    assert plan(machine, waiting, [small], [], refused={2}).make_room is None
