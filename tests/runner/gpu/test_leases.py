import itertools
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from remotetrial.runner.gpu import board, leases
from remotetrial.runner.gpu.leases import Refused
from remotetrial.testing.gpus import SimulatedGpus
from tests.support.collecting import released
from tests.support.needs import ROOT, need

need("linux", sys.platform == "linux", "leases are Linux socket names")

# Takes and holds a lease again and again, and prints by its own clock when it had one.
RACER = """
import os, sys, time
from remotetrial.runner.gpu import board
from remotetrial.runner.gpu.collector import Refused
from tests.support.collecting import released
from tests.support.collecting import Watch, with_smi
folder, uid, patience = sys.argv[1:]
board._MUTEX_PATIENCE = float(patience)
os.setuid(int(uid))
run = Watch(with_smi(folder), str(os.getpid()))
print(len(run.until(lambda: run.gpus)), flush=True)
sys.stdin.read()
held = 0
while held < 60:
    try:
        grant = run.acquire(0, 1, keeper=os.getpid(), cap=2)
    except Refused:
        time.sleep(0.0005)
        continue
    start = time.monotonic()
    time.sleep(0.002)
    print(start, time.monotonic())
    grant.release()
    held += 1
"""


def test_the_lowest_cap_among_holders_counts(watch):
    strict, lax = watch("strict"), watch("lax")
    grant = strict.acquire(0, cap=2)
    kept = [lax.acquire(0, cap=8)]
    with pytest.raises(Refused, match="GPU 0: 2 running there already, and the lowest cap is 2"):
        lax.acquire(0, cap=8)
    grant.release()
    kept += [lax.acquire(0, cap=8), lax.acquire(0)]
    assert len(strict.fresh()[0].holders) == len(kept)


def test_reserved_memory_counts_on_a_gpu_that_reads_empty(watch):
    runs = [watch(str(n)) for n in range(4)]
    for run in runs[:3]:
        run.acquire(0, memory_mib=7168)
    with pytest.raises(Refused, match="7168 MiB are needed, and 3072 MiB are not reserved"):
        runs[3].acquire(0, memory_mib=7168)
    assert runs[3].acquire(0, memory_mib=3072).cuda_devices == ["0"]


def test_all_or_none(watch):
    first, second = watch("first"), watch("second")
    first.acquire(1, cap=1)
    with pytest.raises(Refused, match="GPU 1"):
        second.acquire(0, 1)
    assert released(first.acquire(0, cap=1))["shared"] is False


def test_compute_modes_and_unknown_gpus(watch, machine):
    machine.set_compute_mode(0, "Exclusive_Process")
    machine.set_compute_mode(1, "Prohibited")
    run = watch()
    run.acquire(0, cap=4)
    with pytest.raises(Refused, match="lowest cap is 1"):
        run.acquire(0, cap=4)
    with pytest.raises(Refused, match="Prohibited"):
        run.acquire(1)
    with pytest.raises(Refused, match="GPU-x is not among"):
        run.collector.acquire(["GPU-x"], keeper=1, cap=1, memory_mib=0, since=None)


def test_a_lease_lives_and_dies_with_its_keeper(watch, spawn):
    first = watch()
    grant = first.acquire(0, cap=1)
    assert [os.get_inheritable(fd) for fd in grant.fds] == [False]
    keeper = spawn("exec sleep 60", pass_fds=grant.fds)
    grant.close_fds()
    first.collector.close()

    successor, other = watch(), watch("other")
    for run in (successor, other):
        with pytest.raises(Refused):
            run.acquire(0)
    assert (len(successor.gpus[0].holders), len(other.gpus[0].holders)) == (0, 1)
    keeper.send_signal(signal.SIGKILL)
    keeper.wait()
    assert other.acquire(0, cap=1).cuda_devices == ["0"]


def test_a_released_lease_is_not_in_its_own_runs_way(watch, spawn):
    run = watch()
    grant = run.acquire(0, cap=1)
    spawn("exec sleep 60", pass_fds=grant.fds)
    assert released(grant) == released(grant)
    assert released(run.acquire(0, cap=1))["shared"] is False


def test_a_newcomer_is_noticed_at_release(watch):
    run, other = watch(), watch("other")
    grant = run.acquire(0)
    other.acquire(0)
    assert released(grant)["shared"] is True


def test_a_mutex_that_is_never_freed_stops_nobody(watch, machine):
    with board.post(f"mutex/{board.key(machine.uuids[0]):x}"):
        watch().acquire(0, cap=1)
        with pytest.raises(Refused, match="lowest cap"):
            watch("other").acquire(0)


def test_odd_names_on_the_board_are_ignored(watch, machine):
    gpu = f"{board.key(machine.uuids[0]):x}"
    for name in (f"lease/{gpu}/1", f"lease/{gpu}//////", f"claim/{gpu}/1/1/{'f' * 40}", "lease/é"):
        with socket.socket(socket.AF_UNIX) as holder:
            holder.bind(f"\0remotetrial-1/{name}")
            assert released(watch().acquire(0, cap=1))["shared"] is False


def test_the_longest_name_fits(watch):
    assert watch("r" * 500).acquire(0, keeper=2**31, cap=10**30, memory_mib=24576).fds


def test_without_a_board_a_run_still_counts_its_own(watch, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(board, "_TABLE", "/nonexistent")
    run = watch()
    run.collector.claim([run.until(lambda: run.gpus)[0].uuid], 1.0)
    grant = run.acquire(0, cap=1)
    assert grant.fds == []
    with pytest.raises(Refused):
        run.acquire(0)
    grant.release()
    assert run.acquire(0, cap=1).cuda_devices == ["0"]


def test_the_run_that_waited_longest_goes_first(watch, machine):
    patient, late = watch("patient"), watch("late")
    patient.collector.claim(machine.uuids, 100.25)
    late.collector.claim(machine.uuids, 200.0)
    for since in (None, 200.0):
        with pytest.raises(Refused, match="waited longer"):
            late.acquire(0, since=since)
    assert [gpu.claimed_since for gpu in late.fresh()] == [100.25, 100.25]
    patient.acquire(0, 1, cap=1, since=100.25).release()
    patient.collector.claim([], None)
    assert late.acquire(0).cuda_devices == ["0"]


def test_a_claim_is_renewed_only_while_its_runner_runs(watch, machine, monkeypatch):
    monkeypatch.setattr(leases, "CLAIM_LIFE", 0.5)
    claimant, other = watch("claimant"), watch("other")
    claimant.collector.claim(machine.uuids, 100.0)
    other.first_gpu_when(lambda gpu: gpu.claimed_since is None)
    other.acquire(0).release()
    monkeypatch.setattr(leases, "CLAIM_LIFE", 60)
    assert claimant.until(lambda: other.fresh()[0].claimed_since) == 100.0


@pytest.mark.parametrize("patience", [0.02, 0], ids=["with the mutex", "past the mutex"])
def test_racing_processes_reach_the_cap_and_never_pass_it(spawn, patience):
    uids = [0, 65534] * 2 if os.geteuid() == 0 else [os.geteuid()] * 4
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        gpus = SimulatedGpus(Path(folder), 2)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = f"exec {shlex.join([sys.executable, '-c', RACER, str(gpus.bin)])}"
        racers = [spawn(f"{command} {uid} {patience}", cwd=ROOT, **pipes) for uid in uids]
        assert [racer.stdout.readline() for racer in racers] == [b"2\n"] * 4
        for racer in racers:
            racer.stdin.close()
            racer.stdin = None
        spans = [line.split() for racer in racers for line in racer.stdout]
    assert len(spans) == 240
    steps = sorted(each for a, b in spans for each in ((float(a), 1), (float(b), -1)))
    assert max(itertools.accumulate(step for _, step in steps)) == 2
