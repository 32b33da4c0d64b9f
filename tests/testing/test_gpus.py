import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from remotetrial.testing.gpus import SimulatedGpus
from tests.support.needs import need
from tests.support.waiting import until

CSV = "--format=csv,noheader,nounits"
APPS = "--query-compute-apps=gpu_uuid,pid,used_memory,process_name"


def environ(gpus, **more):
    return {"PATH": f"{gpus.bin}:{os.environ['PATH']}", **more}


def smi(gpus, *arguments, **options):
    command = ["nvidia-smi", *arguments]
    return subprocess.run(command, env=environ(gpus), capture_output=True, text=True, **options)


def test_answers_with_the_state_that_was_set(tmp_path):
    gpus = SimulatedGpus(tmp_path / "a machine's folder", 2, [8000, 16000])
    gpus.add_process(1, 4242, "my trainer, fold $2", 300)
    gpus.set_used_memory(1, 50)
    gpus.set_compute_mode(0, "Prohibited")
    query = "--query-gpu=index,memory.total,memory.used,compute_mode"
    assert smi(gpus, query, CSV).stdout == "0, 8000, 0, Prohibited\n1, 16000, 350, Default\n"
    assert smi(gpus, APPS, CSV).stdout == f"{gpus.uuids[1]}, 4242, 300, my trainer, fold $2\n"
    assert gpus.probes == 1
    gpus.remove_process(4242)
    assert smi(gpus, APPS, CSV).stdout == ""


def test_answers_what_people_type(tmp_path):
    gpus = SimulatedGpus(tmp_path, 1)
    table = smi(gpus)
    assert (table.returncode, "0MiB / 24576MiB" in table.stdout) == (0, True)
    assert smi(gpus, "-L").stdout == f"GPU 0: Simulated GPU (UUID: {gpus.uuids[0]})\n"
    with_units = smi(gpus, "--query-gpu=index,memory.free", "--format=csv")
    assert with_units.stdout == "index, memory.free\n0, 24576 MiB\n"
    assert smi(gpus, "--query-gpu=colour", CSV).returncode == 2


def test_uuids_are_random_and_survive_reopening(tmp_path):
    first = SimulatedGpus(tmp_path / "a", 3).uuids
    again = SimulatedGpus(tmp_path / "a", 2)
    assert again.uuids == first[:2]
    assert smi(again, "--query-gpu=uuid", CSV).stdout.split() == first[:2]
    assert len({*first, *SimulatedGpus(tmp_path / "b", 3).uuids}) == 6


def test_sizes_must_match_the_count(tmp_path):
    with pytest.raises(ValueError, match="1 sizes for 2 GPUs"):
        SimulatedGpus(tmp_path, 2, [100])


def test_fails_and_hangs_until_it_recovers(tmp_path):
    gpus = SimulatedGpus(tmp_path, 1)
    gpus.fail("No devices were found", 6)
    failed = smi(gpus)
    assert (failed.returncode, failed.stdout) == (6, "No devices were found\n")
    gpus.hang()
    with subprocess.Popen([gpus.bin / "nvidia-smi", "--query-gpu=index", CSV]) as hung:
        until(lambda: gpus.probes)
        assert hung.poll() is None
        gpus.recover()
    assert hung.returncode == 0


def test_a_trial_is_listed_on_its_gpu_while_it_lives(tmp_path):
    gpus = SimulatedGpus(tmp_path, 2)
    command = ["use-simulated-gpu", "700", "cat"]
    env = environ(gpus, CUDA_VISIBLE_DEVICES="1")
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as trial:
        listed = until(lambda: smi(gpus, APPS, CSV).stdout)
    assert listed == f"{gpus.uuids[1]}, {trial.pid}, 700, cat\n"
    assert smi(gpus, APPS, CSV).stdout == ""


def test_another_user_can_use_the_machine():
    need("root", os.geteuid() == 0, "only root can act as a second user")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        gpus = SimulatedGpus(Path(folder), 1)
        line = f"use-simulated-gpu 5; nvidia-smi --query-gpu=memory.used {CSV}; true"
        env = environ(gpus, CUDA_VISIBLE_DEVICES="0")
        assert subprocess.check_output(line, shell=True, env=env, user=65534, cwd="/") == b"5\n"
        assert gpus.probes == 1
