"""Sweeps through a real Slurm, reached over OpenSSH."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.needs import ROOT
from tests.support.sshd import sshd
from tests.support.sweeps import as_keys
from tests.support.waiting import until

EXAMPLE = ROOT / "examples" / "slurm" / "config.yml"
PRINT_VARIABLES = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"


def test_a_sweep_shares_few_jobs_and_gives_them_back(project, slurm, login):
    machine = login.machine(slurm={"partition": "gpu", "gpus_per_job": 2, "max_jobs": 2, "time": 5})
    project.config(
        "python3 clocked.py 4 && echo value={{x}} $SLURM_JOB_ID | tee {{output_dir}}/out.txt",
        machines=[machine],
        space={"x": list(range(12))},
        gpus=1,
        metric_pattern=r"value=(\d+)",
    )
    said = project.run().said
    assert not slurm.queue()
    rows = project.export()
    assert [(row["state"], row["value"]) for row in rows] == [("succeeded", x) for x in range(12)]
    jobs = {project.log(row["number"]).split()[1] for row in rows}
    assert {row["machine"] for row in rows} == {f"{machine.name}/{job}" for job in jobs}
    assert len(jobs) == slurm.calls("sbatch") == 2
    assert project.most_at_once() == {None: 4}
    assert re.search(r"Slurm job \d+ started on n[12]", said)
    assert "has ended" not in said
    assert not list(Path(machine.work_dir).glob("runs/*/attempts/*/*"))
    project.call("fetch", project.run_dir, 5)
    assert (project.run_dir / "trials/5/artifacts/out.txt").read_text() == project.log(5)


def test_the_example_with_slurm_only_on_a_login_shells_path(project, slurm, tmp_path):
    bare = tmp_path / "bin"
    bare.mkdir()
    for program in ("sh", "bash", "env", "cut", "cat", "id"):
        (bare / program).symlink_to(shutil.which(program))
    (bare / "python3").symlink_to(os.path.realpath(sys.executable))
    with sshd(env={"PATH": bare}) as server:
        exports = [f"export {name}={shlex.quote(value)}" for name, value in slurm.env.items()]
        (server.home / ".profile").write_text("\n".join(["printf 'Welcome '", *exports]))
        config = YAML(typ="safe").load(EXAMPLE)
        config["machines"][0] |= as_keys(server.machine())
        keys = {"code": str(EXAMPLE.parent / config["code"]), "trials": 2}
        project.config(**config | keys)
        project.run()
    assert [0 < row["value"] <= 1 for row in project.export()] == [True, True]


def test_trials_use_only_what_slurm_granted(project, slurm, login):
    neighbour = slurm.call("sbatch", "--parsable", "-wn1", "--gres=gpu:1", "--wrap", "sleep 170")
    until(lambda: slurm.queue().get(neighbour) == "RUNNING")
    machine = login.machine(slurm={"max_jobs": 3, "options": "--nodelist n1"})
    project.config(PRINT_VARIABLES, machines=[machine], gpus=1, cpus=2)
    project.run()
    seen = json.loads(project.log(0))
    assert seen["CUDA_VISIBLE_DEVICES"] == "1"
    assert seen["NVIDIA_VISIBLE_DEVICES"] == slurm.gpus["n1"].uuids[1]
    assert seen["SLURM_CPUS_ON_NODE"] == "2"
    assert project.export()[0]["machine"].endswith("/" + seen["SLURM_JOB_ID"])
    assert not seen.keys() & {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS", "SLURM_NODEID"}
    assert slurm.calls("sbatch") == 1
    assert slurm.queue() == {neighbour: "RUNNING"}


def test_a_local_login_node_and_a_job_without_gpus(project, slurm):
    project.environ |= slurm.env | {
        "CUDA_VISIBLE_DEVICES": "0,1",
        "NVIDIA_VISIBLE_DEVICES": "all",
        "SQUEUE_PARTITION": "urgent",
        "SBATCH_ARRAY_INX": "1-3",
        "SLURM_JOB_ID": "999999",
    }
    python = project.home / "my python"
    python.write_text(f'#!/bin/sh\nWRAPPED=$SLURM_JOB_ID exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    paths = {"work_dir": "~/50% 'odd'", "python": "~/my python"}
    project.config(
        f"python3 clocked.py 2 && {PRINT_VARIABLES}",
        machines=[{"host": "local", **paths, "slurm": {"cpus_per_job": 2}}],
        space={"x": [1, 2, 3, 4]},
    )
    project.run()
    seen = json.loads(project.log(0))
    assert (seen["CUDA_VISIBLE_DEVICES"], seen["NVIDIA_VISIBLE_DEVICES"]) == ("", "void")
    assert seen["WRAPPED"] == seen["SLURM_JOB_ID"] != "999999"
    assert project.most_at_once() == {None: 2}


def test_a_trial_of_two_machines_gets_both_in_one_job(project, slurm, login):
    project.config(
        'echo "$RANK $WORLD_SIZE $SLURMD_NODENAME $SLURM_JOB_ID ${SLURM_PROCID-none}"',
        machines=[login.machine(slurm={"partition": "gpu"})],
        nodes=2,
        ranks=2,
        gpus=2,
    )
    project.run()
    logs = [project.log(0, name).split() for name in ("stdout", "stdout.rank3")]
    job = logs[0][3]
    assert [log[:2] + log[3:] for log in logs] == [["0", "4", job, "none"], ["3", "4", job, "none"]]
    assert {log[2] for log in logs} == {"n1", "n2"}
    assert not slurm.queue()


def test_a_pending_job_is_the_reason_to_wait_beside_a_plain_host(project, slurm, login, hurried):
    hurried("cluster.IDLE = 1")
    other = slurm.occupy()
    with sshd(gpus=1) as plain:
        machines = [login.machine(slurm={"max_jobs": 2}), plain.machine()]
        project.config("python3 clocked.py gate", machines=machines, gpus=1, space={"x": [0, 1, 2]})
        run = project.start()
        until(lambda: re.search(r"Slurm job \d+ is pending \((Resources|Priority)\)", run.said()))
        assert "is pending" in project.status()["waiting"][0]["reason"]
        slurm.call("scancel", other)
        until(lambda: len(project.clock("start")) == 3)

        project.open_gate(1)
        project.open_gate(2)
        until(lambda: not slurm.queue())
        assert run.poll() is None
        project.open_gate(0)
        assert run.wait(60) == 0
    places = [row["machine"].partition("/")[0] for row in project.export()]
    assert places == [machines[1].name, machines[0].name, machines[0].name]
