"""How many jobs the waiting trials call for."""

import pytest

from remotetrial.config.settings import EnvironmentSettings, TrialSettings
from remotetrial.engine.groups import Group, GroupSpec
from remotetrial.engine.slurm.allocation import Allocation
from remotetrial.engine.slurm.plan import plan
from remotetrial.engine.slurm.sizes import Size
from remotetrial.model.machine import Machine, Slurm


def group(number, **trial):
    return Group(number, GroupSpec(trial=TrialSettings(**trial), environment=EnvironmentSettings()))


@pytest.mark.parametrize(("waiting", "jobs"), [(1, 1), (8, 1), (9, 2), (10**12, 5)])
def test_no_more_jobs_than_the_trials_can_fill(waiting, jobs):
    machine = Machine(trials_per_gpu=2, slurm=Slurm(gpus_per_job=4, max_jobs=5))
    assert len(plan(machine, {group(1, gpus=1): waiting}, [], [], ()).ask) == jobs


def test_a_running_job_is_kept_before_a_pending_one():
    pending, running = (Allocation("", Size(1, 1, None), started=each) for each in (False, True))
    both = [pending, running]
    made = plan(Machine(slurm=Slurm(max_jobs=3)), {group(1, gpus=1): 1}, both, both, ())
    assert (made.needed, made.ask) == ({running}, [])


def test_small_trials_do_not_keep_a_large_one_from_the_only_job():
    machine, small = Machine(slurm=Slurm()), Allocation("", Size(1, 1, None), started=True)
    waiting = {group(1, gpus=1): 100, group(2, gpus=4): 1}
    assert plan(machine, waiting, [small], [], ()).make_room is small
    assert [size.gpus for _, size in plan(machine, waiting, [], [], ()).ask] == [4]
    assert plan(machine, waiting, [small], [], refused={2}).make_room is None
