"""`requirements` under Slurm and with `preload`, and `data` for jobs."""

import json

import pytest

from tests.everyday.desk import all_gone, defaults, files, queue
from tests.faults.lab import grid
from tests.supplies.index import NO_WAY_OUT
from tests.support.slurm import cluster
from tests.support.sshd import sshd

TOGETHER = """
import sys, clocked, alpha, beta
clocked.note("start")
clocked.wait(lambda: clocked.count("start") == 2)
print(beta.VERSION, sys.prefix)
"""
WARM = """
import os, subprocess, sys
was_loaded = "alpha" in sys.modules
import beta, mine
print(was_loaded, mine.PID != os.getpid(), beta.VERSION, flush=True)
subprocess.run([sys.executable, "-c", "import beta, mine; beta.main()"], check=True)
"""


def test_slurm_jobs_on_nodes_with_no_index_share_one_environment(project, index):
    project.write("train.py", TOGETHER)
    with cluster() as slurm, sshd(env=slurm.env) as login:
        machine = login.machine(slurm={"gpus_per_job": 1, "max_jobs": 2}, env=NO_WAY_OUT)
        keys = {"requirements": ["alpha"], "gpus": 1, "space": grid(2)}
        project.config("python train.py {{x}}", machines=[machine], **keys)
        assert "come from this computer" in project.run().said
        assert not slurm.queue()
    assert len({row["machine"] for row in project.export()}) == 2
    assert project.log(0) == project.log(1)
    assert project.log(0).startswith(f"1.0 {machine.work_dir}/kept/venvs/")


def test_preload_imports_from_the_requirements_and_the_projects_own_package(project, box, index):
    project.write("pyproject.toml", '[project]\nname="mine"\nversion="1"\ndependencies=["alpha"]')
    project.write("src/mine/__init__.py", "import os; PID = os.getpid()")
    project.write("train.py", WARM)
    keys = {"requirements": "pyproject.toml", "preload": ["alpha", "mine"]}
    project.config("python train.py", machines=[box().server.machine()], **keys)
    project.run()
    assert project.log(0).split() == ["True", "True", "1.0", "1.0"]
    said = project.call("run", "config.yml", "--set", "preload=[gamma]", expect=1).said
    assert "cannot import gamma" in said and "Add its package to `requirements`" in said


def test_queued_jobs_keep_the_data_that_they_were_given_and_it_is_no_output(project, box):
    project.write(".gitignore", "data")
    project.write("data/raw/x", "old\n")
    defaults(project, box(), data=["data/raw"])
    assert "Not copied" not in project.call("exec", "--detach", "python clocked.py gate").said
    first = queue(project, "cp data/raw/x data/cache")
    project.write("data/raw/x", "newer\n")
    second = queue(project, "cp data/raw/x data/cache")
    project.write("data/raw/x", "newest\n")
    project.open_gate()
    for job, text in (first, "old\n"), (second, "newer\n"):
        project.call("wait", job)
        project.call("fetch", job, "-o", project.home / job)
        assert files(project.home / job) == {"data/cache": text}
    assert all_gone(project)


@pytest.mark.parametrize("wanted", ["**/*.csv", "data/old.csv"])
def test_a_jobs_value_never_comes_from_its_data(project, box, wanted):
    project.write("data/old.csv", "loss\n5\n")
    defaults(project, box(), data=["data"], metric_file=wanted)
    project.call("exec", "true")
    rows = json.loads(project.call("export", "--format", "json").stdout)
    assert [row["value"] for row in rows] == [None]
