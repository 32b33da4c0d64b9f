import os
import re
import signal
import sys
from pathlib import Path

import attrs
import pytest

from remotetrial.testing import simulated_hosts
from tests.support import slurm
from tests.support.sshd import gpus_of, home_of, sshd
from tests.support.sweeps import processes_with
from tests.support.waiting import until

# As logind does with KillUserProcesses=yes: what a login leaves behind is killed when it ends.
TIDY_PYTHON = f"""#!{sys.executable}
import ctypes, os, signal, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
subprocess.run([sys.executable, *sys.argv[1:]])
for child in open(f"/proc/self/task/{{os.getpid()}}/children").read().split():
    os.kill(int(child), signal.SIGKILL)
"""


def examine(project, expect):
    """By machine and check, each finding's verdict and text."""
    found = {}
    done = project.call("doctor", "config.yml", expect=expect)
    for name, block in re.findall(r"(?m)^(\S+)\n((?: .*\n)+)", done.stdout):
        rows = re.findall(r"(?m)^  (\w+) +(\w+) +(.*(?:\n   .*)*)", block)
        found[name] = {check: f"{verdict}: {text}" for verdict, check, text in rows}
    return found


def failures(findings):
    return {check: text for check, text in findings.items() if text.startswith("FAIL")}


def test_a_sound_machine_passes_every_check_and_is_left_as_it_was(project):
    project.write("bin/train", "#!/bin/sh").chmod(0o755)
    with sshd(gpus=2) as server:
        machine = server.machine()
        theirs = Path(machine.work_dir, "objects/another-run-s")
        theirs.parent.mkdir()
        theirs.touch()
        project.config("train", setup="export PATH=$PWD/bin:$PATH", cpus=1, machines=[machine])
        [findings] = examine(project, 0).values()
        assert [each for each in Path(machine.work_dir).rglob("*") if each.is_file()] == [theirs]
        assert not list(Path(machine.work_dir, "runs").iterdir())
        until(lambda: not processes_with(f"HOME={home_of(machine)}"))
        assert server.log.count("Accepted publickey") == 2
    assert " ".join(findings) == "login python folder work_dir gpus cpus setup command disconnect"
    assert all(text.startswith("ok") for text in findings.values())
    assert "2 of 2 GPUs" in findings["gpus"]


def test_a_gpu_without_room_for_gpu_memory_is_not_usable_now(project):
    with simulated_hosts(1, gpus=1) as [machine]:
        gpus_of(machine).add_process(0, os.getpid(), "train", memory_mib=20480)
        project.config("true", gpu_memory="8GB", use_active_gpu=True, machines=[machine])
        [findings] = examine(project, 0).values()
    said = " ".join(findings["gpus"].split())
    assert said.startswith("note: 0 of 1 GPU usable now")
    assert "is free of the 8" in said


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
def test_each_fault_is_found_on_its_own_machine_with_its_fix(project):
    tidy = project.write("tidy-python", TIDY_PYTHON)
    tidy.chmod(0o755)
    project.environ["TOKEN"] = "hunter2"
    faults = {
        "login": ({"key_file": str(tidy)}, "key"),
        "python": ({"python": "/no/python"}, "Set it to the path of Python 3.8"),
        "work_dir": ({"work_dir": f"{tidy}/work"}, f"cannot write in {tidy}/work: "),
        "gpus": ({"gpu_indices": [7]}, "`gpu_indices` allows 0 of its 2"),
        "setup": ({"setup": "echo no env for $TOKEN; false"}, "no env for"),
        "disconnect": ({"python": str(tidy)}, "loginctl enable-linger"),
    }
    with simulated_hosts(len(faults)) as hosts:
        machines = [attrs.evolve(h, **k) for h, (k, _) in zip(hosts, faults.values(), strict=True)]
        project.config("sh x", gpus=1, reuse=False, env={"TOKEN": "${TOKEN}"}, machines=machines)
        found = examine(project, 1)
    for machine, (check, (_, said)) in zip(machines, faults.items(), strict=True):
        assert list(failures(found[machine.name])) == [check]
        assert said in found[machine.name][check]
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("no-such-program", "`setup`"),
        ("./clocked.py", "chmod +x"),
        ("python3 trian.py", "trian.py is not in"),
    ],
)
def test_a_program_that_cannot_be_run(project, command, said):
    project.config(command, gpus=0)
    assert said in failures(examine(project, 1)["local"])["command"]


def test_ctrl_c_ends_a_long_setup_and_leaves_nothing(project):
    project.config(gpus=0, setup='touch "$BOARD/began"; sleep 100')
    process = project.start("doctor", "config.yml")
    until((project.board / "began").exists)
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), process.said()) == (130, "")
    until(lambda: not processes_with(f"HOME={project.home}"))
    assert not list(project.home.glob(".cache/remotetrial/runs/*"))


def test_a_login_node_is_asked_about_the_job_and_nothing_is_queued(project):
    with slurm.cluster() as cluster, simulated_hosts(3, 0, env=cluster.env) as hosts:
        good = attrs.evolve(hosts[0], slurm={"partition": "gpu", "time": "60"})
        bad = attrs.evolve(hosts[1], slurm={"partition": "none"})
        long = attrs.evolve(hosts[2], slurm={"time": "1:00:01"})
        project.config("sh x", gpus=1, machines=[good, bad, long])
        found = examine(project, 1)
        assert (cluster.calls("sbatch"), cluster.call("squeue", "-h", "-t", "all")) == (3, "")
    assert found[good.name]["slurm"].startswith("ok")
    assert "gpus" not in found[good.name]
    assert "partition" in failures(found[bad.name])["slurm"]
    assert "partition gpu allows 1:00:00" in failures(found[long.name])["slurm"]
