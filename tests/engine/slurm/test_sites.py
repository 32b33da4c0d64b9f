"""Clusters that are set up in other ways than the usual one."""

import pytest

from tests.faults.lab import ends, says
from tests.support import slurm as support
from tests.support.waiting import until

SEES = "echo gpu=$CUDA_VISIBLE_DEVICES."


def on(project, slurm, keys, command="true", **trial):
    project.environ |= slurm.env
    project.config(command, machines=[{"host": "local", "slurm": keys}], **trial)


def test_a_job_waits_if_one_of_its_partitions_allows_its_time(project, slurm):
    other = slurm.occupy()
    on(project, slurm, {"partition": "gpu,short", "time": "30"})
    sees = "PartitionTimeLimit"  # Slurm gives the reason of whichever partition it tried last
    squeue = slurm.folder / "bin/squeue"
    usual = squeue.read_text()
    squeue.write_text(usual.replace('"$@"', f'"$@" | sed -E "s/(PENDING\\|\\|)\\w+/\\1{sees}/"'))
    try:
        run = project.start()
        says(run, f"is pending ({sees})")
    finally:
        squeue.write_text(usual)
    slurm.call("scancel", other)
    ends(run)
    assert slurm.calls("sbatch") == 1


def test_a_job_that_no_partition_allows_is_refused(project, slurm):
    on(project, slurm, {"partition": "gpu,short", "time": "90"})
    assert "Lower `time`" in project.run(expect=1).said


def test_a_job_waits_for_nodes_that_are_down(project, slurm):
    on(project, slurm, {"partition": "gpu"}, nodes=2, gpus=0)
    slurm.call("scontrol", "update", "node=n2", "state=down", "reason=repair")
    try:
        run = project.start()
        until(lambda: run.poll() is not None or "is pending (" in str(project.status()))
        until(lambda: run.poll() is not None or slurm.calls("squeue") > 3)
    finally:
        slurm.call("scontrol", "update", "node=n2", "state=resume")
    ends(run)


def test_gpus_per_job_goes_with_a_typed_gres(project, slurm):
    on(project, slurm, {"gpus_per_job": 2, "options": ["--gres=gpu:2"]}, SEES, gpus=2)
    project.run()
    assert project.log(0) == "gpu=0,1.\n"


def test_a_granted_gpu_is_ours_whoever_else_is_on_it(project, slurm):
    for gpus in slurm.gpus.values():
        gpus.add_process(0, pid=1, memory_mib=3000)
        gpus.set_used_memory(1, 20_000)
    try:
        on(project, slurm, {"gpus_per_job": 2}, SEES, gpus=2)
        assert project.start().wait(60) == 0
    finally:
        for gpus in slurm.gpus.values():
            gpus.remove_process(1)
            gpus.set_used_memory(1, 0)


@pytest.mark.parametrize(
    ("trial", "seen"), [({"gpus": 1}, "0"), ({}, "0"), ({"gpus": 0, "gpu_bind": "off"}, "all")]
)
def test_a_cluster_with_no_gres_gives_its_nodes_gpus(project, trial, seen):
    with support.cluster(has_gres=False) as slurm:
        on(project, slurm, {}, "echo gpu=${CUDA_VISIBLE_DEVICES-all}.", **trial)
        project.environ.pop("CUDA_VISIBLE_DEVICES", None)
        project.run()
        project.call("doctor", "config.yml")
    assert project.log(0) == f"gpu={seen}.\n"
