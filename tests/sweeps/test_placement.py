"""Caps, GPU variables and refusals, judged by what the trials themselves saw."""

import os
import socket

import attrs
import pytest

from remotetrial.record import RunFolder
from remotetrial.ui.page.feed import Feed
from tests.support.sshd import gpus_of, home_of, hosts, on_both_servers
from tests.support.sweeps import processes_with
from tests.support.waiting import until

SHOW = 'echo "$CUDA_VISIBLE_DEVICES|$CUDA_DEVICE_ORDER|$NVIDIA_VISIBLE_DEVICES"'


def points(count):
    return {"n": list(range(count))}


def by_gpu(note):
    return note["home"], note["gpus"]


def test_the_page_learns_which_gpus_stood_free(project):
    with hosts("asyncssh", gpus=3) as (machine,):
        project.config(machines=[attrs.evolve(machine, gpu_indices=[0, 2])], gpus=1)
        project.run()
    run = Feed(RunFolder(project.run_dir)).changes()["run"]
    assert run["freeGpus"] == [(machine.name, [0, 2])]


@on_both_servers
def test_each_machines_cap_is_reached_and_never_passed(project, server_kind):
    with hosts(server_kind, count=2) as (one, two):
        machines = [attrs.evolve(one, trials_per_gpu=2), attrs.evolve(two, gpu_indices=[1])]
        project.config("python3 clocked.py 5", machines=machines, gpus=1, space=points(15))
        project.run()
        first, second = str(home_of(one)), str(home_of(two))
        assert project.most_at_once(by_gpu) == {(first, "0"): 2, (first, "1"): 2, (second, "1"): 1}
        assert not processes_with(f"HOME={first}\0") + processes_with(f"HOME={second}\0")


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize(
    "keys", [{"gpus": 0, "concurrency": 4}, {"gpus": 0, "slots": 4}, {"gpus": 1}]
)
def test_reuse_does_not_change_how_many_run_at_once(project, reuse, keys):
    setup = f"echo >> {project.board}/setups"
    with hosts("asyncssh", gpus=4) as machines:
        project.config(
            "python3 clocked.py 4",
            machines=machines,
            space=points(8),
            reuse=reuse,
            setup=setup,
            **keys,
        )
        project.run()
    assert project.most_at_once() == {None: 4}
    assert len((project.board / "setups").read_text()) == (1 if reuse else 8)


def test_trials_spread_over_idle_gpus_before_doubling_up(project):
    with hosts("asyncssh", gpus=3) as machines:
        project.config("python3 clocked.py 3", machines=machines, space=points(3), trials_per_gpu=4)
        project.run()
    assert project.most_at_once(lambda note: note["gpus"]) == {"0": 1, "1": 1, "2": 1}


@pytest.mark.parametrize(
    ("gpus", "seen"), [(0, "|PCI_BUS_ID|void"), (1, "1|PCI_BUS_ID|1"), (2, "1,2|PCI_BUS_ID|1,2")]
)
def test_gpu_variables_outrank_the_image_and_setup(project, gpus, seen):
    setup = "export CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=FASTEST_FIRST"
    with hosts("asyncssh", gpus=3, env={"NVIDIA_VISIBLE_DEVICES": "all"}) as (machine,):
        machine = attrs.evolve(machine, gpu_indices=[1, 2])
        project.config(SHOW, machines=[machine], gpus=gpus, setup=setup)
        project.run()
    assert project.log(0) == seen + "\n"


@pytest.mark.parametrize(
    ("keys", "numbers"),
    [({"gpus": 3}, ["3", "2"]), ({"gpu_memory": "40GB"}, ["40", "24"]), ({"cpus": 999}, ["999"])],
)
def test_a_request_that_nothing_can_meet_is_refused_with_its_numbers(project, keys, numbers):
    with hosts("asyncssh") as machines:
        project.config(machines=machines, **keys)
        said = project.run(expect=2).stderr
        assert not processes_with(f"HOME={home_of(machines[0])}\0")
    assert all(number in said for number in numbers)
    assert project.export() == []


def test_memory_is_reserved_though_the_gpu_always_reads_empty(project):
    command = "python3 clocked.py 3 && echo $XLA_PYTHON_CLIENT_PREALLOCATE"
    with hosts("asyncssh", gpus=1) as machines:
        project.config(command, machines=machines, gpu_memory="7GB", space=points(7))
        project.run()
    assert project.most_at_once() == {None: 3}
    assert project.log(0) == "false\n"


def test_our_own_trials_never_make_a_gpu_busy(project):
    with hosts("asyncssh", gpus=1) as machines:
        command = "use-simulated-gpu 2000 python3 clocked.py gate"
        keys = {"use_active_gpu": False, "trials_per_gpu": 4, "space": points(6)}
        project.config(command, machines=machines, gpus=1, **keys)
        run, gpus = project.start(), gpus_of(machines[0])
        until(lambda: len(project.clock("start")) == 4)
        seen = gpus.probes
        until(lambda: gpus.probes > seen + 1)  # one whole probe has listed them
        gpus.hang()  # from here on no probe can help
        project.open_gate(0)
        until(lambda: len(project.clock("start")) == 5)
        project.open_gate()
        assert run.wait() == 0
    assert project.most_at_once() == {None: 4}


def test_cpus_count_against_the_machine_and_limit_threads(project):
    cores = len(os.sched_getaffinity(0))
    project.config("python3 clocked.py 1; echo $OMP_NUM_THREADS", cpus=cores, space=points(3))
    project.run("--set", "gpus=0", "--set", "concurrency=3")
    assert project.most_at_once() == {None: 1}
    assert project.log(2) == f"{cores}\n"


def test_a_machine_that_never_answers_holds_nothing_up(project):
    with socket.create_server(("127.0.0.1", 0)) as mute, hosts("asyncssh") as (machine,):
        silent = attrs.evolve(machine, port=mute.getsockname()[1])
        project.config(machines=[silent, machine], space=points(3))
        project.run()
    assert {row["machine"] for row in project.export()} == {machine.name}
    assert project.status()["machines"][0]["reason"] is None  # it had not even timed out


def test_with_no_usable_machine_the_run_fails_and_its_folder_can_be_used_again(project):
    with hosts("asyncssh") as (machine,):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            project.config(machines=[attrs.evolve(machine, port=closed.getsockname()[1])])
            assert "refused" in project.run(expect=1).stderr
        assert project.status()["state"] == "failed"
        project.config(machines=[machine])
        project.run()
    assert "already holds a run" in project.run(expect=2).stderr
