"""A private Slurm cluster on loopback: two nodes, each with four cores and two simulated GPUs."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from remotetrial.testing.gpus import SimulatedGpus
from tests.support.needs import need
from tests.support.waiting import until

NODES = ("n1", "n2")
_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey")

# Both nodes are this computer, so each gets its own GPUs by its name. A login has none.
_NVIDIA_SMI = """#!/bin/sh
[ -n "$SLURMD_NODENAME" ] || {{ echo "No devices were found"; exit 6; }}
exec {folder}/gpus-"$SLURMD_NODENAME"/bin/nvidia-smi "$@"
"""
_COUNTED = """#!/bin/sh
echo {name} >>{folder}/calls
echo $$ >{folder}/last-{name}
[ -e {folder}/broken-{name} ] && {{ cat {folder}/broken-{name} >&2; exit 1; }}
exec {program} "$@"
"""


class Cluster:
    """`env` makes a login a user of this cluster. Its partition `gpu` allows an hour."""

    def __init__(self, folder):
        self.folder = folder
        self.gpus = {node: SimulatedGpus(folder / f"gpus-{node}", 2) for node in NODES}
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
        }
        (folder / "bin").mkdir()
        (folder / "calls").touch()
        self._script("nvidia-smi", _NVIDIA_SMI.format(folder=folder))
        for name in ("sbatch", "squeue", "srun"):
            self._script(name, _COUNTED.format(name=name, folder=folder, program=_find(name)))

    def _script(self, name, text):
        (self.folder / "bin" / name).write_text(text)
        (self.folder / "bin" / name).chmod(0o755)

    def call(self, *argv, check=True):
        environ = {**os.environ, "SLURM_CONF": self.env["SLURM_CONF"]}
        done = subprocess.run(argv, env=environ, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def queue(self):
        """The state of each job that has not ended, by its id."""
        return dict(map(str.split, self.call("squeue", "-h", "-o", "%i %T").splitlines()))

    def calls(self, name):
        """How often logins have run `sbatch`, `squeue` or `srun`."""
        return (self.folder / "calls").read_text().split().count(name)

    @contextlib.contextmanager
    def broken(self, name, complaint):
        """Meanwhile, that command fails for logins."""
        flag = self.folder / f"broken-{name}"
        flag.write_text(complaint)
        try:
            yield
        finally:
            flag.unlink()

    def kill_srun(self):
        """Ends the latest `srun`, as a login node's watchdog would."""
        os.kill(int((self.folder / "last-srun").read_text()), signal.SIGKILL)

    def occupy(self):
        """Fills the cluster with someone else's job, and returns its id."""
        job = self.call("sbatch", "--parsable", "-N2", "--exclusive", "--wrap", "sleep 170")
        until(lambda: self.queue().get(job) == "RUNNING")
        return job

    def clear(self):
        if jobs := self.queue():
            self.call("scancel", *jobs)
            until(lambda: not self.queue())
        (self.folder / "calls").write_text("")
        for gpus in self.gpus.values():
            gpus.recover()


@contextlib.contextmanager
def cluster(*, has_gres=True):
    need("slurm", all(map(_find, _PROGRAMS)), "install slurmctld, slurmd, slurm-client and munge")
    with contextlib.ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix="rt-", dir="/tmp", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made))
        slurm = Cluster(folder)
        _configure(folder, has_gres)

        def start(log, program, *options):
            with (folder / f"{log}.log").open("w") as file:
                process = subprocess.Popen(
                    [_find(program), *options],
                    cwd=folder,
                    env={**os.environ, **slurm.env},
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
            stack.callback(_end, process)

        slurm.call(_find("mungekey"), "-c", "-k", folder / "key")
        files = {"socket": "munge.sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start("munge", "munged", "-F", "-f", *(f"--{k}={folder / v}" for k, v in files.items()))
        until((folder / "munge.sock").exists)
        start("controller", "slurmctld", "-D")
        for node in NODES:
            start(node, "slurmd", "-D", "-N", node)
        until(lambda: slurm.call("sinfo", "-h", "-p", "gpu", "-o", "%T%D", check=False) == "idle2")
        stack.callback(slurm.clear)
        yield slurm


def _configure(folder, has_gres):
    host, user = socket.gethostname().partition(".")[0], getpass.getuser()
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        controller, *ports = (probe.getsockname()[1] for probe in probes)
    lines = [
        "ClusterName=test",
        f"SlurmctldHost={host}(127.0.0.1)",
        f"SlurmctldPort={controller}",
        f"SlurmUser={user}",
        f"SlurmdUser={user}",
        f"AuthInfo=socket={folder}/munge.sock",
        f"StateSaveLocation={folder}/state",
        f"SlurmdSpoolDir={folder}/%n",
        f"SlurmctldPidFile={folder}/controller.pid",
        f"SlurmdPidFile={folder}/%n.pid",
        "ProctrackType=proctrack/linuxproc",
        "TaskPlugin=task/none",
        "SelectType=select/cons_tres",
        "SelectTypeParameters=CR_Core",
        "SlurmdParameters=config_overrides",
        "KillWait=3",
        "GresTypes=gpu",
        "SchedulerParameters=batch_sched_delay=0,sched_interval=1",
        "PreemptType=preempt/partition_prio",
        "PreemptMode=REQUEUE",
        *(
            f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=4 Gres=gpu:2"
            for node, port in zip(NODES, ports, strict=True)
        ),
        "PartitionName=gpu Nodes=ALL Default=YES MaxTime=60",
        "PartitionName=urgent Nodes=ALL MaxTime=60 PriorityTier=2",
        "PartitionName=short Nodes=ALL MaxTime=5",
    ]
    if not has_gres:
        lines = [line.removesuffix(" Gres=gpu:2") for line in lines if "GresTypes" not in line]
    (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/nvidia[0-1]\n" * has_gres)
    for name in ("state", *NODES):
        (folder / name).mkdir()
    for index in range(2):
        (folder / f"nvidia{index}").symlink_to(os.devnull)


def _find(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


def _end(process):
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)
    process.kill()
    process.wait()
