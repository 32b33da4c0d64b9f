import json
import os
import socket

import attrs
import pytest

from remotetrial.testing import simulated_hosts
from tests.support.sshd import gpus_of, home_of
from tests.support.sweeps import as_keys, processes_with
from tests.support.waiting import until


@pytest.fixture
def shared(pair):
    """Someone computes on the first machine's GPU 1."""
    gpus_of(pair[0]).add_process(1, os.getpid(), "train", memory_mib=3072)
    yield pair
    gpus_of(pair[0]).remove_process(os.getpid())


def test_json_says_who_is_on_each_gpu_and_whether_the_config_would_use_it(project, shared):
    project.config(machines=[shared[0], attrs.evolve(shared[1], gpu_indices=[1])])
    first, second = json.loads(project.call("gpus", "config.yml", "--json").stdout)
    assert (first["machine"], first["error"]) == (shared[0].name, None)
    free, busy = first["gpus"]
    assert (free["usable"], free["reason"], free["memory_total_mib"]) == (True, None, 24576)
    assert (busy["usable"], busy["uuid"]) == (False, gpus_of(shared[0]).uuids[1])
    assert f"process {os.getpid()} (train)" in busy["reason"]
    assert [each["pid"] for each in busy["processes"]] == [os.getpid()]
    assert [gpu["reason"] for gpu in second["gpus"]] == ["not in `gpu_indices`", None]
    for machine in shared:
        assert not os.path.exists(machine.work_dir)
        until(lambda machine=machine: not processes_with(f"HOME={home_of(machine)}"))


def test_the_table_goes_on_past_a_machine_that_is_down(project, shared):
    project.write("lab.yml", json.dumps([as_keys(attrs.evolve(shared[0], use_active_gpu=True))]))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}"
        _, free, busy, error = project.call("gpus", "lab.yml", down).stdout.splitlines()
    assert free.endswith("yes")
    assert "3 GiB / 24 GiB" in busy
    assert busy.endswith(f"process {os.getpid()}")
    assert "yes; on it" in busy
    assert error.startswith(f"{down}: ")
    assert "refused" in error


def test_a_broken_driver_is_an_error_and_not_an_empty_machine(project):
    with simulated_hosts(1) as [machine]:
        gpus_of(machine).fail("Failed to initialize NVML: Driver/library version mismatch")
        project.config(machines=[machine])
        [found] = json.loads(project.call("gpus", "config.yml", "--json", expect=1).stdout)
    assert "version mismatch" in found["error"]


def test_a_live_run_s_gpu_is_shown_as_held_and_the_run_is_not_disturbed(project, pair):
    project.config("python3 clocked.py gate", machines=pair[1:], gpus=1)
    process = project.start()
    until(project.clock)
    [found] = json.loads(project.call("gpus", "config.yml", "--json").stdout)
    assert [gpu["usable"] for gpu in found["gpus"]] == [False, True]
    assert "'s trial" in found["gpus"][0]["reason"]
    project.open_gate()
    assert process.wait(60) == 0
    assert "Trying again" not in process.said()
