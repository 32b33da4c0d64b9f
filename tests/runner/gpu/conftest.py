import os
import signal
import subprocess

import pytest

from remotetrial.runner.gpu import collector
from remotetrial.testing.gpus import SimulatedGpus
from tests.support.collecting import Watch, with_smi


@pytest.fixture
def machine(tmp_path):
    return SimulatedGpus(tmp_path / "machine", 2)


@pytest.fixture
def watch(machine, monkeypatch):
    """Starts collectors that probe very often: of `machine`, unless the variables say otherwise."""
    monkeypatch.setitem(collector.PACES, "waiting", (0.03, 0.01))
    monkeypatch.setattr(collector, "_FIRST_RETRY", 0.01)
    watches = []

    def start(run="run", **variables):
        watches.append(Watch({**with_smi(machine.bin), **variables}, run))
        return watches[-1]

    yield start
    for each in watches:
        each.collector.close()


@pytest.fixture
def spawn(machine):
    """Starts shell lines that see GPU 0, and kills them afterwards."""
    processes = []

    def start(line, **options):
        env = {**with_smi(machine.bin), "CUDA_VISIBLE_DEVICES": "0"}
        processes.append(subprocess.Popen(line, shell=True, env=env, process_group=0, **options))
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture
def script(tmp_path):
    """Writes an nvidia-smi of the test's own, and returns the variables that select it."""

    def write(body):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        return with_smi(tmp_path)

    return write
