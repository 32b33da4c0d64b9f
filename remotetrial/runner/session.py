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


def enter_slurm_job(*, has_gres: bool) -> None:
    """A cluster with no GRES for GPUs hands out none, so a job there sees all of its node's."""
    for name in [name for name in os.environ if name.startswith(_MISLEADING)]:
        del os.environ[name]
    # Slurm leaves the variable unset when it grants no GPU, and CUDA reads that as "all".
    if has_gres and not os.environ.setdefault("CUDA_VISIBLE_DEVICES", ""):
        os.environ["NVIDIA_VISIBLE_DEVICES"] = "void"


def cores(in_slurm_job: bool) -> int:
    if in_slurm_job:
        return int(os.environ["SLURM_CPUS_ON_NODE"])
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def outlive_logout(name: str) -> None:
    """Where logind kills a session's processes at logout, moves into a scope of the user's own."""
    if "/session-" in read_text("/proc/self/cgroup") and _logind_kills():
        _ask(
            "busctl --user call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
            "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) "
            f"remotetrial-{name}-{os.getpid()}.scope fail 1 PIDs au 1 {os.getpid()} 0"
        )


def ends_at_logout() -> bool:
    """Whether systemd would end this process once its user has no session left."""
    cgroup = read_text("/proc/self/cgroup")
    if "/user@" in cgroup:  # the user's own manager stops ten seconds after the last logout
        return _ask(f"loginctl show-user {os.getuid()} -p Linger") == "Linger=no"
    return "/session-" in cgroup and _logind_kills()


def _logind_kills() -> bool:
    """logind itself is asked, since its default differs between distributions."""
    import pwd

    lines = _ask(
        "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 "
        "org.freedesktop.login1.Manager KillUserProcesses KillOnlyUsers KillExcludeUsers"
    ).splitlines()
    if len(lines) != 3:
        return False
    only, excluded = (line.split()[2:] for line in lines[1:])  # as in `as 1 "root"`
    with contextlib.suppress(KeyError):
        user = f'"{pwd.getpwuid(os.getuid()).pw_name}"'
        if user in excluded or (user == '"root"' and not excluded):
            return False
        if only:
            return user in only
    return lines[0] == "b true"


def _ask(line: str) -> str:
    """What a system's program prints. Empty if it is absent or slow."""
    import subprocess

    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        ran = subprocess.run(line.split(), capture_output=True, timeout=5)
        return ran.stdout.decode(errors="replace").strip()
    return ""


def boot_mark() -> str:
    """Differs whenever process ids may mean other processes: another boot, host or container.

    It is empty where the system does not tell, and then proves nothing.
    """
    first_started = read_text("/proc/1/stat").rpartition(")")[2].split()[19:20]
    mark = " ".join([read_text("/proc/sys/kernel/random/boot_id").strip(), *first_started])
    return mark or _ask("/usr/sbin/sysctl -n kern.bootsessionuuid")  # macOS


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
