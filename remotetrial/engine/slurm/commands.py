"""Slurm's commands, and what their answers mean. No I/O."""

from __future__ import annotations

import math
import operator
import re

import attrs

from ...model.machine import Slurm
from .sizes import Size, ask_for_gpus, sets_gres

SQUEUE = ("squeue", "--me", "--all", "--noheader", "--states=all", "--format=|%i|%T|%N|%r|%P|%l|%j")

# These would filter `squeue`, make `scancel` ask, carry a job around the dispatcher into ours,
# or stand for options of `sbatch` that cannot work.
_CLEANED = (
    "sh",
    "-c",
    "set -f; for v in $(env | cut -d= -f1); do case $v in SLURM_CONF*|SLURM_JWT) ;; "
    "SLURM_*|SRUN_*|SQUEUE_*|SINFO_*|SCANCEL_*|CUDA_VISIBLE_DEVICES|"
    "SBATCH_ARRAY_INX|SBATCH_WAIT|SBATCH_CLUSTERS) unset $v;; esac; done; "
    'exec "$@"',
    "sh",
)
PREFIXES = (_CLEANED, ("bash", "-lc", 'exec "$@"', "bash", *_CLEANED))
"""Words to put before a command. Some sites put Slurm on PATH only in a profile."""

_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
)
_NEVER_CLEARS = {
    r"PartitionTimeLimit|.*MaxWallDurationPerJob.*": "Lower `time`",
    r"PartitionNodeLimit": "Lower `nodes`, or choose another `partition`",
    r"PartitionConfig|MaxMemPerLimit|.*Max.*Per(Job|Node).*": (
        "Lower `time` or the size of a job, or choose another `partition`"
    ),
    r"QOSMin.*": "Ask for more in each job",
    r"BadConstraints|DependencyNeverSatisfied|InvalidQOS|QOSNotAllowed": "Check `options`",
    r"AccountNotAllowed": "Choose another `account` or `partition`",
}
_PASSING = re.compile(
    "timed out|Unable to contact|temporarily|try again|Zero Bytes|standby mode|SubmitJob", re.I
)


@attrs.frozen
class Listing:
    """One job, as `squeue` has it."""

    id: str
    state: str
    nodes: str = ""
    reason: str = ""
    partitions: str = ""  # with commas between them
    time: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def needs_a_look(self) -> bool:
        """Whether only `fits` can tell. Another partition may suit, or nodes may just be down."""
        return self.reason in ("PartitionTimeLimit", "PartitionNodeLimit")

    @property
    def fix(self) -> str | None:
        """What to change, if the job would wait for ever. But see `needs_a_look`."""
        if "," in self.partitions and not self.needs_a_look:  # the reason may hold for only one
            return None
        fixes = (
            fix for pattern, fix in _NEVER_CLEARS.items() if re.fullmatch(pattern, self.reason)
        )
        return next(fixes, None) if self.state == "PENDING" else None


def read_queue(output: str, prefix: str) -> dict[str, Listing]:
    """By name, the jobs whose names start with `prefix`. Other lines may be a profile's noise."""
    found = re.findall(
        rf"(?m)\|(\d+)\|(\w+)\|(.*?)\|(.*)\|(.*?)\|(.*?)\|({re.escape(prefix)}\w+)$", output
    )
    return {name: Listing(*fields) for *fields, name in found}


def sbatch(slurm: Slurm, size: Size, name: str, folder: str, *, has_gres: bool = True) -> list[str]:
    """Of two options that set the same thing, the later one counts."""
    gpus = "gpus-per-node" if sets_gres(slurm.options) else "gres"
    count = size.gpus if has_gres and not ask_for_gpus(slurm.options) else None
    asked = {
        "partition": slurm.partition,
        "account": slurm.account,
        "time": slurm.time,
        gpus: count and (f"gpu:{count}" if gpus == "gres" else count),
        "cpus-per-task": size.cores,
    }
    log = log_path(folder.replace("%", "%%"), name)
    return [
        "sbatch",
        *(f"--{option}={value}" for option, value in asked.items() if value),
        *slurm.options,
        f"--job-name={name}",
        f"--nodes={size.nodes}",
        f"--ntasks={size.nodes}",
        "--ntasks-per-node=1",
        f"--chdir={folder}",
        f"--output={log}",
        f"--error={log}",
        "--no-requeue",  # it would come back under the same id, perhaps after its run has ended
        "--parsable",
    ]


def log_path(folder: str, name: str) -> str:
    return f"{folder}/{name}.log"


def read_id(output: str) -> str | None:
    found = re.findall(r"(?m)(?:^| )(\d+)(?:;\S*)?$", output)
    return found[-1] if found else None


def read_partition(answer: str) -> str | None:
    """Where `sbatch --test-only` says that the job would run."""
    found = re.search(r"(?m)to start at .* in partition (\S+)$", answer)
    return found[1] if found else None


def sinfo(partitions: str) -> list[str]:
    return ["sinfo", "--noheader", "--summarize", f"--partition={partitions}", "--format=|%l|%D|%s"]


def fits(sinfo_output: str, time: str, nodes: int) -> bool:
    """Whether one of the partitions could ever start such a job. In doubt, it could."""
    found = re.findall(r"\|(\S+)\|(\d+)\|(\d+)(?:-(\w+))?", sinfo_output)
    return not found or any(
        not seconds(limit) < seconds(time) < math.inf
        and int(least) <= nodes <= min(int(total), int(most) if most.isdigit() else int(total))
        and (most or nodes == int(least))
        for limit, total, least, most in found
    )


def seconds(time: str) -> float:
    """Of a time as Slurm writes it. A lone number is minutes, and zero means no limit."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", time)
    if not found:
        return math.inf
    days, parts = found[1], [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(map(operator.mul, parts, units)) or math.inf


def may_pass(complaint: str) -> bool:
    """Whether `sbatch` might accept the same job later."""
    return _PASSING.search(complaint) is not None


def step(job: str, node: int) -> list[str]:
    """Words that run a command beside the runner. Unbuffered, or frames would wait for a block."""
    place = [f"--jobid={job}", "--nodes=1", "--ntasks=1", f"--relative={node}"]
    return ["srun", *place, "--overlap", "--unbuffered", "--gres=none", "--mem=0", "--mpi=none"]
