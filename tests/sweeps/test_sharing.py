"""Machines with colleagues on them: other programs, other runs and other users."""

import contextlib
import getpass
import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from remotetrial.testing.gpus import SimulatedGpus
from tests.faults.lab import hook
from tests.support.sshd import gpus_of, hosts, sshd
from tests.support.sweeps import Project
from tests.support.users import SYSTEM_PATH, real_user
from tests.support.waiting import until

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"


@pytest.fixture
def colleague():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


def test_a_waiting_trial_says_who_is_in_its_way_and_starts_when_they_leave(project, colleague):
    with hosts("asyncssh", gpus=1) as (machine,):
        gpus = gpus_of(machine)
        gpus.add_process(0, colleague.pid, 9000)
        project.config(machines=[machine], gpus=1, space={"n": [1, 2, 3]})
        run = project.start()
        until(lambda: "Trials wait" in run.said())
        seen = gpus.probes
        until(lambda: gpus.probes > seen + 1)
        status = project.status()
        facts = [machine.name, "GPU 0", getpass.getuser(), str(colleague.pid), "use_active_gpu"]
        for text in (run.said(), status["waiting"][0]["reason"], project.call("status").stdout):
            assert all(fact in text for fact in facts), text
        assert status["counts"]["waiting"] == 3
        gpus.remove_process(colleague.pid)
        assert run.wait() == 0
    assert run.said().count("Trials wait") == 1


@pytest.mark.parametrize(("active", "used"), [(False, {"1"}), (True, {"0", "1"})])
def test_a_colleagues_gpu_is_used_only_on_request(project, colleague, active, used):
    with hosts("asyncssh") as machines:
        gpus_of(machines[0]).add_process(0, colleague.pid, 9000)
        keys = {"use_active_gpu": active, "space": {"n": [1, 2, 3]}}
        project.config(f"python3 clocked.py {len(used)}", machines=machines, gpus=1, **keys)
        project.run()
    assert {note["gpus"] for note in project.clock()} == used


def test_running_trials_outlive_a_failing_probe(project):
    with hosts("asyncssh", gpus=1) as machines:
        project.config("python3 clocked.py gate", machines=machines, gpus=1)
        run, gpus = project.start(), gpus_of(machines[0])
        until(project.clock)
        gpus.fail()
        seen = gpus.probes
        until(lambda: gpus.probes > seen)
        project.open_gate()
        assert run.wait() == 0
    assert project.export()[0]["gpu_model"] == "Simulated GPU"


@pytest.mark.parametrize(("cures", "state"), [(True, "succeeded"), (False, "failed")])
def test_out_of_memory_on_a_shared_gpu_earns_one_attempt_alone(project, cures, state):
    failing = "{{n}}$REMOTETRIAL_ATTEMPT = 01" if cures else "{{n}} = 0"
    command = f"python3 clocked.py 2; if [ {failing} ]; then echo {OUT_OF_MEMORY} >&2; exit 1; fi"
    with hosts("asyncssh", gpus=1) as machines:
        project.config(command, machines=machines, trials_per_gpu=2, space={"n": [0, 1, 2, 3]})
        project.run(expect=0 if cures else 3)
    first = project.export()[0]
    assert (first["state"], first["attempts"]) == (state, 2)
    assert cures or "out of GPU memory" in first["reason"]
    notes = sorted(project.clock(), key=lambda note: note["at"])
    start, end = (at for at, note in enumerate(notes) if note["attempt"] == 2)
    assert end == start + 1
    assert [note["what"] for note in notes[:start]].count("start") * 2 == start


def test_peak_memory_is_recorded_and_a_mostly_empty_gpu_earns_advice(project):
    with hosts("asyncssh", gpus=1) as machines:
        project.config("use-simulated-gpu 3000 python3 clocked.py gate", machines=machines)
        run, gpus = project.start(), gpus_of(machines[0])
        until(project.clock)
        seen = gpus.probes
        until(lambda: gpus.probes > seen + 1)
        project.open_gate()
        assert run.wait() == 0
    assert project.export()[0]["peak_gpu_memory_mib"] == 3000
    assert "gpu_memory: 4GB" in run.said()


@pytest.mark.parametrize("behind", [0, 120])
def test_two_runs_that_each_want_the_whole_machine_take_turns(project, behind):
    """`behind` is how wrong the second dispatcher's clock is."""
    with hosts("asyncssh") as machines:
        project.config(
            "python3 clocked.py 1", machines=machines, gpus=2, search="random", trials=999
        )
        runs = [project.start("run", "config.yml")]
        hook(project, f"import time; time.time = lambda now=time.time: now() - {behind}")
        runs.append(project.start("run", "config.yml"))

        def turns():
            order = [note["run"] for note in project.clock("start")]
            return sum(one != other for one, other in itertools.pairwise(order))

        until(lambda: turns() >= 3)
        most = project.most_at_once()
        for run in runs:
            run.send_signal(signal.SIGINT)
        assert [run.wait() for run in runs] == [130, 130]
    assert most == {None: 1}


def runner_of(pid):
    """A trial's parent is its keeper, whose parent is the runner."""
    for _ in range(2):
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid


def test_three_runs_of_two_users_keep_one_cap_though_a_runner_is_killed():
    with contextlib.ExitStack() as stack:
        users = [stack.enter_context(real_user()) for _ in range(2)]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        env = {"PATH": f"{SimulatedGpus(folder / 'gpus', 2).bin}:{SYSTEM_PATH}"}
        servers = [stack.enter_context(sshd(user=user, env=env)) for user in users]
        project = stack.enter_context(contextlib.closing(Project(folder)))
        (project.board / "clock").chmod(0o666)
        squatted = Path(f"/tmp/remotetrial-{users[1].uid}")  # the first user took this name
        squatted.mkdir(mode=0o777)
        os.chown(squatted, users[0].uid, users[0].gid)
        stack.callback(lambda: [shutil.rmtree(p) for p in Path("/tmp").glob(f"{squatted.name}-*")])
        runs = []
        for number, server in enumerate([*servers, servers[0]]):
            keys = {"gpus": 1, "trials_per_gpu": 2, "space": {"n": list(range(8))}}
            machine = server.machine(work_dir="~/work")
            config = project.config("python3 clocked.py gate", machines=[machine], **keys)
            config = config.rename(project.home / f"{number}.yml")
            words = ("--set", f"code={project.code}", "--dir", folder / f"run{number}")
            runs.append(project.start("run", config, *words))
        until(lambda: len(project.clock()) == 4)
        until(lambda: sum("Trials wait" in run.said() for run in runs) >= 2)
        os.kill(runner_of(project.clock()[0]["pid"]), signal.SIGKILL)
        until(lambda: any("is back" in run.said() for run in runs))
        assert len(project.clock()) == 4
        assert not list(squatted.iterdir())
        project.open_gate()
        assert [run.wait() for run in runs] == [0, 0, 0]
        assert project.most_at_once(lambda note: note["gpus"]) == {"0": 2, "1": 2}
        assert len({(n["run"], n["trial"]) for n in project.clock("end")}) == 24
        assert len(project.clock("start")) == 24
        for number in range(3):
            rows = json.loads(project.call("export", folder / f"run{number}").stdout)
            assert [row["attempts"] for row in rows] == [1] * 8
        until(lambda: not users[0].pids() and not users[1].pids())
