"""What we ask Slurm for, and how we read its answers."""

import pytest

from remotetrial.engine.slurm import commands
from remotetrial.engine.slurm.commands import Listing
from remotetrial.engine.slurm.sizes import Size
from remotetrial.model.machine import Machine, Slurm
from remotetrial.scheduler import Request


@pytest.mark.parametrize(
    ("slurm", "request_", "resources"),
    [
        (Slurm(), Request(), []),
        (Slurm(), Request(gpus=2, cpus=3), ["--gres=gpu:2", "--cpus-per-task=3"]),
        (Slurm(), Request(gpu_memory=1024), ["--gres=gpu:1"]),
        (Slurm(gpus_per_job=4), Request(gpus=2, cpus=3), ["--gres=gpu:4", "--cpus-per-task=6"]),
        (Slurm(gpus_per_job=0, cpus_per_job=8), Request(), ["--cpus-per-task=8"]),
        (Slurm(options=("--gres=gpu:a100:2",)), Request(gpus=1), ["--gres=gpu:a100:2"]),
        (Slurm(gpus_per_job=2, options=("--gres=gpu:a:2",)), Request(gpus=1), ["--gres=gpu:a:2"]),
        (Slurm(options=("-G", "2", "-c4")), Request(gpus=1, cpus=1), ["-G", "2", "-c4"]),
        (
            Slurm(options=("--gres=tmp:9G",)),
            Request(gpus=1),
            ["--gpus-per-node=1", "--gres=tmp:9G"],
        ),
    ],
)
def test_what_the_settings_leave_open_follows_from_the_trials(slurm, request_, resources):
    argv = commands.sbatch(slurm, Size.of(Machine(slurm=slurm), request_), "name", "/work")
    assert argv[1 : argv.index("--job-name=name")] == resources


def test_only_this_runs_jobs_are_read_from_the_queue():
    reason = "ReqNodeNotAvail, UnavailableNodes:n[1,2]"
    output = (
        f"Welcome|to|the|cluster\nno newline|7|PENDING||{reason}|a,b|5:00|ours-a1\n"
        "|8|RUNNING|n[1-2]|None|a|1-0|ours-b2\n|9|RUNNING|n1|None|someone's|job\n"
    )
    assert commands.read_queue(output, "ours-") == {
        "ours-a1": Listing("7", "PENDING", "", reason, "a,b", "5:00"),
        "ours-b2": Listing("8", "RUNNING", "n[1-2]", "None", "a", "1-0"),
    }


def test_the_id_is_found_behind_a_greeting():
    assert commands.read_id("You have 12 new messages\n4711;cluster\n") == "4711"


@pytest.mark.parametrize(
    ("reason", "clears"),
    [
        ("Resources", True),
        ("QOSMaxJobsPerUserLimit", True),
        ("QOSMaxGRESPerUser", True),
        ("AssocGrpGRES", True),
        ("JobHeldAdmin", True),
        ("PartitionNodeLimit", False),
        ("QOSMaxWallDurationPerJobLimit", False),
        ("AssocMaxCpuPerJobLimit", False),
        ("QOSMinGRES", False),
    ],
)
def test_reasons_that_never_clear_have_a_fix(reason, clears):
    assert (Listing("1", "PENDING", reason=reason).fix is None) == clears


@pytest.mark.parametrize(
    ("time", "seconds"),
    [
        ("90", 5400),
        ("2:30", 150),
        ("2:00:30", 7230),
        ("1-12", 129_600),
        ("1-0:30", 88_200),
        ("1-00:00:05", 86_405),
        *((endless, float("inf")) for endless in ("0", "infinite", "UNLIMITED", "n/a", "")),
    ],
)
def test_times(time, seconds):
    assert commands.seconds(time) == seconds
