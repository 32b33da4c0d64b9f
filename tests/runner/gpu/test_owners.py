import os
import pwd
import signal
import subprocess
import sys

import pytest

from remotetrial.runner.gpu import owners
from remotetrial.runner.gpu.devices import Device
from tests.support.collecting import released
from tests.support.needs import need

need("linux", sys.platform == "linux", "processes are traced through /proc")

FOREIGN = 2**22 + 1  # above any process id here, as a host's ids may be in a container
ME = pwd.getpwuid(os.getuid()).pw_name


def using(run, memory_mib):
    return run.first_gpu_when(lambda gpu: gpu.memory_used_mib == memory_mib)


def listing(run, count):
    """Waits until the probe's two queries agree, after a change that may fall between them."""
    return run.first_gpu_when(
        lambda gpu: (
            len(gpu.processes) == count
            and gpu.memory_used_mib == sum(each.memory_mib for each in gpu.processes)
        )
    )


@pytest.fixture
def trial(spawn):
    """Starts a keeper whose grandchild appears on GPU 0 once it has its lease."""

    def start(run, uses, **lease):
        line = f"read _; sh -c 'use-simulated-gpu {uses} sleep 60; true'; true"
        keeper = spawn(line, stdin=subprocess.PIPE)
        grant = run.acquire(0, keeper=keeper.pid, **lease)
        os.write(keeper.stdin.fileno(), b"\n")
        return keeper, grant

    return start


@pytest.mark.parametrize(
    ("name", "memory", "busy"),
    [
        ("/opt/env/bin/python", 300, f"process {FOREIGN} (python)"),
        ("[Not Found]", 300, f"process {FOREIGN}"),
        ("a\x1b[2Jb", 300, f"process {FOREIGN} (a?[2Jb)"),
        ("/usr/bin/gnome-shell", 300, None),
        ("/opt/google/chrome/chrome --type=gpu-process --dir=/a/b", 300, None),
        ("nvidia-cuda-mps-server", 30, None),
        ("/usr/bin/gnome-shell", 9000, "an unlisted process with 9000 MiB"),
    ],
)
def test_which_processes_make_a_gpu_busy(watch, machine, name, memory, busy):
    machine.add_process(0, FOREIGN, name, memory)
    gpu = using(watch(), memory)
    assert (gpu.busy, gpu.outside_mib) == (busy, memory)


def test_much_memory_with_no_process_is_busy(watch, machine):
    machine.set_used_memory(0, 800)
    run = watch()
    assert using(run, 800).busy is None
    machine.set_used_memory(0, 9000)
    assert using(run, 9000).busy == "an unlisted process with 9000 MiB"


def test_an_outsider_is_named_even_beside_our_trial(watch, spawn):
    run = watch()
    grant = run.acquire(0)
    outsider = spawn("exec use-simulated-gpu 500 sleep 60")
    assert listing(run, 1).busy == f"{ME}'s process {outsider.pid} (sleep)"
    assert released(grant) == {"peak_mib": None, "shared": True}


def test_trials_of_any_run_never_make_a_gpu_busy(watch, trial):
    ours, theirs = watch(), watch("other")
    _, grant = trial(ours, uses=3000, memory_mib=2000)
    keeper, _ = trial(theirs, uses=500, memory_mib=4000, cap=3)
    gpu = listing(ours, 2)
    assert [each.kind for each in gpu.processes] == ["trial", "trial"]
    assert (gpu.busy, gpu.outside_mib) == (None, 1000)
    [holder] = gpu.holders
    assert (holder.user, holder.pid, holder.cap, holder.memory_mib) == (ME, keeper.pid, 3, 4000)
    assert released(grant) == {"peak_mib": 3000, "shared": True}


def test_a_trial_that_just_ended_frees_its_memory_without_a_probe(watch, machine, trial):
    run = watch()
    keeper, grant = trial(run, uses=9000)
    assert listing(run, 1).outside_mib == 9000
    machine.hang()
    probes = machine.probes
    run.until(lambda: machine.probes > probes)
    os.killpg(keeper.pid, signal.SIGKILL)
    assert released(grant) == {"peak_mib": 9000, "shared": False}
    [gpu, _] = run.fresh()
    assert (gpu.memory_used_mib, gpu.busy, gpu.outside_mib) == (9000, None, 0)


def test_a_trial_whose_keeper_died_is_still_a_trial(watch, machine, trial):
    run = watch()
    keeper, _ = trial(run, uses=3000)
    listing(run, 1)
    keeper.kill()
    probes = machine.probes
    run.until(lambda: machine.probes > probes + 2)
    assert [each.kind for each in run.gpus[0].processes] == ["trial"]


@pytest.mark.parametrize("listed", [True, False], ids=["foreign ids", "no ids"])
def test_in_a_container_a_lease_explains_use_until_the_grace_ends(
    watch, machine, monkeypatch, listed
):
    monkeypatch.setattr(owners, "GRACE", 1000)
    run = watch()
    grant = run.acquire(0, memory_mib=8000)
    if listed:
        machine.add_process(0, FOREIGN, "[Not Found]", 9000)
    else:
        machine.set_used_memory(0, 9000)
    assert using(run, 9000).outside_mib == 1000
    assert released(grant) == {"peak_mib": 9000, "shared": False}
    probes = machine.probes
    run.until(lambda: machine.probes > probes + 2)
    assert run.fresh()[0].outside_mib == 0
    assert not any(gpu["busy"] for reading in run.readings for gpu in reading["gpus"])
    monkeypatch.setattr(owners, "GRACE", 0)
    assert run.first_gpu_when(lambda gpu: gpu.busy).outside_mib == 9000


def test_a_lease_does_not_explain_what_was_there_before_it(watch, machine):
    machine.add_process(0, FOREIGN, "[Not Found]", 2000)
    machine.set_used_memory(0, 3000)
    run = watch()
    grant = run.acquire(0, memory_mib=4000)
    machine.set_used_memory(0, 7000)
    gpu = using(run, 9000)
    assert (gpu.busy, gpu.outside_mib) == (f"process {FOREIGN}", 5000)
    assert released(grant) == {"peak_mib": 4000, "shared": True}


def test_a_stream_of_trials_does_not_hide_a_foreign_process(watch, machine, monkeypatch):
    monkeypatch.setattr(owners, "GRACE", 0)
    run = watch()
    first = run.acquire(0)
    machine.add_process(0, FOREIGN)
    assert listing(run, 1).busy is None
    second = run.acquire(0)
    first.release()
    assert run.first_gpu_when(lambda gpu: gpu.busy).processes[0].kind == "outsider"
    second.release()


@pytest.mark.parametrize(
    ("name", "load", "is_busy"),
    [("NVIDIA GH200 480GB", 0, False), ("NVIDIA GH200 480GB", 80, True), ("NVIDIA H200", 0, True)],
)
def test_memory_with_no_process_is_only_a_cache_on_a_grace_superchip(name, load, is_busy):
    judged = owners.Owners()
    judged.see_devices([Device(0, "GPU-a", name, total=97871, used=30000, utilization=load)])
    described = judged.usages["GPU-a"].describe([], 0, None)
    assert (bool(described["busy"]), bool(described["outside_mib"])) == (is_busy, is_busy)
