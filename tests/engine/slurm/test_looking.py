"""What the API and `status` say of a cluster."""

import remotetrial as rt
from tests.support.waiting import until


def test_slots_count_the_jobs_that_may_come(slurm, login, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with rt.Pool(login.machine(slurm={"gpus_per_job": 2, "max_jobs": 3})) as pool:
        assert [pool.slots(gpus=count) for count in (1, 2, 3)] == [6, 3, 0]


def test_status_names_the_job_of_a_dead_dispatcher(project, slurm, login):
    machine = login.machine(slurm={"gpus_per_job": 1})
    project.config("python3 clocked.py gate", machines=[machine], gpus=1)
    run = project.start()
    until(project.clock)
    run.kill()
    run.wait()
    said = project.call("status").stdout
    project.call("stop")
    assert "Slurm may still hold job " in said
