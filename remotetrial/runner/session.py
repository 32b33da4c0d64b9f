"""Adapts the runner to the session that it was started in: a login, or a Slurm job."""

from __future__ import annotations

import contextlib
import os

# Lightning and others would take their rank, or their GPUs, from these.
_MISLEADING = (
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_GTIDS",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_TASKS_PER_NODE",
    "SLURM_STEP",
    "PMI_",
    "PMIX_",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "SSH_CONNECTION",  # the login node's: its address would be offered as this node's
)


def enter_slurm_job() -> None:
    for name in [name for name in os.environ if name.startswith(_MISLEADING)]:
        del os.environ[name]
    # Slurm leaves the variable unset when it grants no GPU, and CUDA reads that as "all".
    if not os.environ.setdefault("CUDA_VISIBLE_DEVICES", ""):
        os.environ["NVIDIA_VISIBLE_DEVICES"] = "void"


def cores(in_slurm_job: bool) -> int:
    if in_slurm_job:
        return int(os.environ["SLURM_CPUS_ON_NODE"])
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def outlive_logout(name: str) -> None:
    """Where logind kills a session's processes at logout, moves into a scope of the user's own."""
    if "/session-" not in read_text("/proc/self/cgroup"):
        return
    import glob
    import re

    files = ["/etc/systemd/logind.conf", *sorted(glob.glob("/etc/systemd/logind.conf.d/*.conf"))]
    settings = re.findall(r"(?m)^KillUserProcesses\s*=\s*(\w+)", "\n".join(map(read_text, files)))
    if settings and settings[-1] in ("yes", "true", "on", "1"):
        import subprocess

        call = (
            "busctl --user call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
            "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) "
            f"remotetrial-{name}-{os.getpid()}.scope fail 1 PIDs au 1 {os.getpid()} 0"
        )
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # `doctor` shows the outcome
            subprocess.run(call.split(), timeout=5)


def boot_mark() -> str:
    """Differs whenever process ids may mean other processes: another boot, host or container."""
    first_started = read_text("/proc/1/stat").rpartition(")")[2].split()[19:20]
    return " ".join([read_text("/proc/sys/kernel/random/boot_id").strip(), *first_started])


def network_mark() -> str:
    """The same for two runners exactly when they share their loopback address."""
    try:
        namespace = os.readlink("/proc/self/ns/net")
    except OSError:
        return os.uname().nodename
    return read_text("/proc/sys/kernel/random/boot_id").strip() + namespace


def read_text(path: str) -> str:
    """Empty where the system has no such file."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
