"""`image` on the real engines. `tox -e containers` runs these, one at a time."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import attrs
import pytest

import remotetrial as rt
from tests.faults.lab import ends, is_alive
from tests.supplies import engines
from tests.supplies.index import wheel
from tests.support.sshd import gpus_of
from tests.support.waiting import until

pytestmark = pytest.mark.containers

SLEEPER = "echo $$ $REMOTETRIAL_KEEPER; setsid sleep 600 & echo $!; exec sleep 600"


@pytest.fixture(scope="module", params=["docker", "podman", "apptainer"])
def rig(request):
    with engines.rig(request.param) as made:
        yield made


def config(project, rig, command, **keys):
    project.config(command, **{"machines": [rig.machine], "image": rig.image, **keys})


def pids(project):
    """The trial's, its keeper's, and that of a child in a session of its own."""
    log = project.run_dir / "trials/0/stdout.log"
    until(lambda: log.exists() and len(log.read_text().split()) == 3)
    return list(map(int, log.read_text().split()))


def test_a_trial_has_the_image_its_setup_its_data_and_its_user(project, rig):
    project.write("data/x", "7\n")
    project.write("t.py", """
        import getpass, os, remotetrial as rt
        shared = os.statvfs("/dev/shm")
        assert shared.f_blocks * shared.f_frsize > 64 << 20 and os.path.exists("/only-in-the-image")
        print(os.environ["BAKED"], os.environ["FROM_SETUP"], getpass.getuser())
        open(os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/model", "w").close()
        rt.report(int(open("data/x").read()))
    """)  # fmt: skip
    setup = "ls /only-in-the-image; export FROM_SETUP=set"
    config(project, rig, "python3 t.py", setup=setup, data=["data"], goal="maximize")
    assert re.search(rf"{rig.engine} runs \S*sha256:", project.call("doctor", "config.yml").said)
    project.run()
    [row] = project.export()
    assert (row["value"], row["warnings"]) == (7, [])
    assert project.log(0).split() == ["in", "set", rig.user.name]
    models = Path(rig.machine.work_dir).glob("runs/*/trials/0/model")
    assert {path.stat().st_uid for path in models} == {rig.user.uid}
    shown = json.loads(project.call("show", project.run_dir, "0", "--json").stdout)
    assert re.fullmatch(r"(\S+@)?sha256:\w{64}", shown["image"])
    assert not rig.containers()


@pytest.mark.parametrize("gpus", [0, 1])
def test_it_sees_exactly_its_gpus_though_the_image_asks_for_all(project, rig, gpus):
    machine = attrs.evolve(rig.machine, gpu_indices=[1] if gpus else None)
    config(project, rig, "env", gpus=gpus, machines=[machine])
    project.run()
    seen = dict(line.partition("=")[::2] for line in project.log(0).splitlines())
    ours = "1" if rig.engine == "apptainer" else rig.gpus[1]
    assert seen["CUDA_VISIBLE_DEVICES"] == ours * gpus
    assert seen["NVIDIA_VISIBLE_DEVICES"] == ("1" if gpus else "void")
    devices = [name for name in seen if name.startswith("DEVICE_")]
    assert devices == ["DEVICE_1"] * gpus * (rig.engine == "podman")


def test_it_holds_its_gpu_hides_its_secret_and_stops_whole(project, rig):
    project.environ["TOKEN"] = secret = "a secret\nof 'two' lines"
    machine = attrs.evolve(rig.machine, gpu_indices=[1])
    config(project, rig, SLEEPER, env={"TOKEN": "${TOKEN}"}, machines=[machine])
    run = project.start()
    trial, _, child = pids(project)
    assert f"TOKEN={secret}\0".encode() in Path(f"/proc/{trial}/environ").read_bytes()
    assert b"a secret" not in subprocess.check_output(["ps", "-eww", "-o", "args"])
    for name in rig.containers():
        [about] = json.loads(rig.call("inspect", name))
        assert "a secret" not in str(about)
        assert "NVIDIA_VISIBLE_DEVICES=1" in about["Config"]["Env"]
        if rig.engine == "docker":
            assert about["HostConfig"]["DeviceRequests"][0]["DeviceIDs"] == ["1"]
    gpus_of(rig.machine).add_process(1, trial)
    listed = project.call("gpus", "config.yml", "--json").stdout
    gpus_of(rig.machine).remove_process(trial)
    assert re.findall(r'"kind": "(\w+)"', listed) == ["trial"]
    project.call("stop", project.run_dir)
    run.wait(60)
    assert not (is_alive(trial) or is_alive(child) or rig.containers())


def test_a_timeout_leaves_nothing_even_if_term_is_ignored(project, rig):
    config(project, rig, f"trap '' TERM; {SLEEPER}", timeout=5, grace=0.5)
    project.run(expect=1)
    trial, _, child = pids(project)
    assert not (is_alive(trial) or is_alive(child) or rig.containers())


def test_a_killed_keeper_leaves_nothing(project, rig):
    config(project, rig, f"[ $REMOTETRIAL_ATTEMPT = 2 ] && exit; {SLEEPER}")
    run = project.start()
    trial, keeper, child = pids(project)
    os.kill(keeper, signal.SIGKILL)
    ends(run)
    until(lambda: not (is_alive(trial) or is_alive(child) or rig.containers()))


def test_a_paused_script_may_save(project, rig):
    project.write("t.py", """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.5), print("saved"), sys.exit()))
        print(1, 2, 3)
        time.sleep(600)
    """)  # fmt: skip
    config(project, rig, "python3 t.py | cat", resumable=True)
    run = project.start()
    pids(project)
    project.call("stop", project.run_dir)
    run.wait(60)
    assert "saved" in project.log(0) and not rig.containers()


def test_a_function_runs_in_it_with_requirements(project, rig, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    packages = ["--no-index", str(wheel(project.code, "beta", "1.0"))]

    def look():
        import beta

        return beta.VERSION, os.path.exists("/only-in-the-image")

    with rt.Pool([rig.machine], image=rig.image, requirements=packages) as pool:
        assert pool.executor().submit(look).result() == ("1.0", True)


def test_a_missing_image_gives_the_engines_reason_before_any_trial(project, rig):
    config(project, rig, "true", image="127.0.0.1:1/absent")
    said = project.run(expect=1).said
    assert "connection refused" in said and not any(row["attempts"] for row in project.export())
