"""An NNI user changes only the command that they type."""

import getpass
import json
import shutil
import sys
from pathlib import Path

import pytest

from remotetrial.testing.gpus import SimulatedGpus
from tests.support.sshd import hosts, on_both_servers

TOP = """\
searchSpaceFile: search_space.json
trialCommand: nvidia-smi && which python3 && python3 mnist.py
trialGpuNumber: 1
trialConcurrency: 4
maxTrialNumber: 20
nniManagerIp: 127.0.0.1
debug: true
tuner: {name: TPE, classArgs: {optimize_mode: maximize}}
"""
REMOTE = """\
trainingService:
  platform: remote
  {reuse}
  machineList:
    - {{host: 127.0.0.1, user: {user}, sshKeyFile: {key}, port: {port},
       pythonPath: {path}, useActiveGpu: true, maxTrialNumberPerGpu: 8}}
"""
LOCAL = "trainingService: {platform: local, useActiveGpu: true, maxTrialNumberPerGpu: 8}\n"
SCRIPT = """
import os, time
os.environ["BOARD"] = {board!r}
import clocked, nni

clocked.note("start")
parameters = nni.get_next_parameter()
nni.report_intermediate_result(0.5)
clocked.wait(lambda: clocked.count("start") >= 4)
time.sleep(0.05)
nni.report_final_result({{"default": parameters["lr"], "sequence": nni.get_sequence_id()}})
clocked.note("end")
"""


@pytest.fixture
def experiment(project):
    space = {"lr": {"_type": "uniform", "_value": [0, 1]}}
    project.write("search_space.json", json.dumps(space))
    project.write("mnist.py", SCRIPT.format(board=str(project.board)))
    return project


def check_run(project):
    rows = project.export()
    assert [row["state"] for row in rows] == ["succeeded"] * 20
    for row in rows:
        assert row["value"] == row["parameters"]["lr"]
        assert row["metrics"]["sequence"] == row["number"]
        assert [report["value"] for report in row["intermediate"]] == [0.5]
    assert project.most_at_once(lambda note: note["gpus"]) == {"0": 4}


@on_both_servers
@pytest.mark.parametrize("reuse", ["", "reuseMode: true", "reuseMode: false"])
def test_a_remote_config_runs_unchanged(experiment, server_kind, reuse, tmp_path):
    conda = tmp_path / "conda" / "bin"
    conda.mkdir(parents=True)
    (conda / "python3").symlink_to(Path(sys.executable).resolve())
    with hosts(server_kind, gpus=1) as (machine,):
        service = REMOTE.format(
            reuse=reuse, user=getpass.getuser(), key=machine.key_file, port=machine.port, path=conda
        )
        experiment.write("config.yml", TOP + service)
        experiment.run()
    check_run(experiment)
    assert f"{conda}/python3\n" in experiment.log(19)


def test_a_local_config_runs_in_its_own_folder(experiment, tmp_path):
    gpus = SimulatedGpus(tmp_path / "gpus", 1)
    experiment.environ["PATH"] = f"{gpus.bin}:{experiment.environ['PATH']}"
    experiment.write("config.yml", TOP.replace("mnist.py", "mnist.py && pwd") + LOCAL)
    experiment.run()
    check_run(experiment)
    assert experiment.log(0).endswith(f"{experiment.code}\n")


def test_what_check_prints_runs_as_the_same_experiment(project):
    shutil.copytree(Path(__file__).parents[2] / "examples/nni", project.code, dirs_exist_ok=True)
    keys = ("--set", "trials=3", "--set", "search.seed=1")
    project.write("ours.yml", project.call("check", "config.yml", *keys).stdout)
    outcomes = []
    for words in (["config.yml", *keys], ["ours.yml"]):
        project.call("run", *words)
        rows = json.loads(project.call("export").stdout)
        outcomes.append([(row["parameters"], row["value"]) for row in rows])
    assert len(outcomes[0]) == 3
    assert outcomes[0] == outcomes[1]


def test_hyperband_gives_its_best_points_a_larger_budget(project):
    project.write(
        "train.py",
        """
        import nni
        nni.report_final_result(nni.get_next_parameter()["x"])
        """,
    )
    project.write(
        "config.yml",
        """
        trialCommand: python3 train.py
        trialConcurrency: 4
        maxTrialNumber: 13
        searchSpace: {x: {_type: uniform, _value: [0, 1]}}
        advisor:
          name: Hyperband
          classArgs: {optimize_mode: maximize, R: 9, eta: 3, exec_mode: serial}
        trainingService: {platform: local}
        """,
    )
    project.run()
    rungs = {}
    for row in project.export():
        rungs.setdefault(row["parameters"]["TRIAL_BUDGET"], []).append(row["value"])
    assert {budget: len(values) for budget, values in rungs.items()} == {1: 9, 3: 3, 9: 1}
    assert sorted(rungs[3]) == sorted(rungs[1])[-3:]
    assert rungs[9] == [max(rungs[1])]


def test_medianstop_ends_a_weak_trial(project):
    project.write(
        "train.py",
        """
        import time, nni
        x = nni.get_next_parameter()["x"]
        for _ in range(3):
            nni.report_intermediate_result(x)
        if x == 0:
            time.sleep(120)
        nni.report_final_result(x)
        """,
    )
    project.write(
        "config.yml",
        """
        trialCommand: python3 train.py
        trialConcurrency: 1
        searchSpace: {x: {_type: choice, _value: [5, 6, 0]}}
        tuner: {name: GridSearch}
        assessor: {name: Medianstop, classArgs: {optimize_mode: maximize}}
        trainingService: {platform: local}
        """,
    )
    project.run()
    assert [row["state"] for row in project.export()] == ["succeeded", "succeeded", "pruned"]
