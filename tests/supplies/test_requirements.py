"""`requirements`, with the real uv and pip, on real sshd. The index is on loopback."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import remotetrial as rt
from remotetrial.supplies import torch
from tests.faults.lab import ends, kill, started
from tests.supplies.index import NO_WAY_OUT, serving, wheel
from tests.support.needs import python
from tests.support.sshd import gpus_of, sshd
from tests.support.sweeps import as_keys
from tests.support.users import real_user
from tests.support.waiting import until

SHOW = "python -c 'import alpha, beta; print(alpha.VERSION, beta.VERSION)'"
NO_PYTHONS = {"UV_PYTHON_DOWNLOADS": "never"}


@pytest.fixture
def index(project, tmp_path):
    with serving(tmp_path / "index") as served:
        served.add("alpha", "1.0", needs=["beta"])
        served.add("beta", "1.0")
        project.environ |= {"UV_DEFAULT_INDEX": served.url, "PIP_INDEX_URL": served.url}
        yield served


@pytest.fixture
def box(box):
    """With no relay before it, which would be slow to carry uv."""

    def direct(env=None, **keys):
        made = box(env=env, **keys)
        made.machine = made.server.machine(**keys)
        return made

    return direct


def again(project, *words, expect=0):
    shutil.rmtree(project.run_dir, ignore_errors=True)
    return project.run(*words, expect=expect)


def venvs(box):
    return sorted(path.parent for path in box.work_dir.glob("kept/venvs/*-*/pyvenv.cfg"))


def test_one_environment_serves_doctor_runs_code_edits_and_a_shared_home(project, box, index):
    one = box()
    project.write("requirements.txt", "alpha")
    machines = [one.machine, box(work_dir=str(one.work_dir)).machine]
    project.config(SHOW + " && beta", machines=machines, requirements="requirements.txt")
    assert "installed in" in project.call("doctor", "config.yml").said
    built, downloads = venvs(one), len(index.downloads)
    index.add("beta", "2.0")
    project.write("new.py", "")
    project.run()
    assert project.log(0).split() == ["1.0"] * 3
    assert (len(built), venvs(one), len(index.downloads)) == (1, built, downloads)
    project.write("requirements.txt", "alpha\nbeta>1")
    again(project)
    assert project.log(0).split() == ["1.0", "2.0", "2.0"]
    assert "freed" in project.call("gc", "--yes").said
    assert venvs(one) == built  # its run's record was removed, so nobody knows that it has ended


def test_a_plain_user_with_no_index_gets_wheels_from_here(project, index):
    with real_user() as user, sshd(user=user, env=NO_WAY_OUT) as server:
        project.config(SHOW, machines=[server.machine()], requirements=["alpha"])
        assert "come from this computer" in project.run().said
        assert project.log(0).split() == ["1.0", "1.0"]
        assert "come from" not in again(project).said
        assert "freed" in project.call("gc").said


def test_local_wheels_need_no_index_on_either_side(project, box):
    wheel(project.code / "wheels", "alpha", "3.0")
    path = wheel(project.code / "my things", "beta", "4.0")
    project.write("requirements.txt", f"--no-index\n-f wheels\nalpha\nbeta @ {path.as_uri()}")
    project.config(SHOW, machines=[box(env=NO_WAY_OUT).machine], requirements="requirements.txt")
    project.run()
    assert project.log(0).split() == ["3.0", "4.0"]


PROJECT = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.9"\n'


@pytest.mark.parametrize("form", ["project", "locked", "editable", "script"])
def test_each_kind_of_file(project, box, index, form):
    project.write("pyproject.toml", PROJECT + 'dependencies = ["alpha"]')
    project.write("src/mine/__init__.py", "")
    project.write("requirements.txt", "-e .")
    project.write("s.py", '# /// script\n# dependencies = ["alpha"]\n# ///\n')
    if form == "locked":
        subprocess.run([find_uv_bin(), "lock"], cwd=project.code, env=project.environ, check=True)
        index.add("beta", "2.0")
    file = {"editable": "requirements.txt", "script": "s.py"}.get(form, "pyproject.toml")
    own = "" if form == "script" else "; cd /; python -c 'import mine; print(mine.__file__)'"
    project.config(SHOW + own, machines=[(one := box()).machine], requirements=file)
    project.run()
    assert project.log(0).split()[:2] == ["1.0", "1.0"]
    assert form == "script" or project.log(0).split()[2].startswith(f"{one.work_dir}/runs/")


def test_it_is_active_after_the_machines_setup_and_before_the_top_one(project, box, index):
    one = box(setup="PATH=/usr/bin:$PATH", path="/usr/bin")
    setup = "export SEEN=$(python3 -c 'import beta; print(beta.VERSION)')"
    project.config(
        "! pip list && echo $SEEN && beta",
        machines=[one.machine],
        requirements=["beta"],
        setup=setup,
    )
    project.run()
    assert project.log(0).split() == ["1.0", "1.0"]


def test_resume_and_another_python_get_the_same_versions(project, box, index):
    old = box(path=str(Path(python("3.9")).parent))
    index.add("beta", "1.5", python="<3.10")
    command = "beta; python -V; python clocked.py gate"
    project.config(command, machines=[box().machine], requirements=["beta"])
    run = project.start()
    started(project, 1)
    project.call("stop", project.run_dir)
    run.wait()
    first = project.log(0).split()[0]
    index.add("beta", "2.0")
    shutil.rmtree(project.home / ".remotetrial/cache")
    project.open_gate()
    project.call("resume", "--set", "machines=" + json.dumps([as_keys(old.machine)]))
    assert project.log(0).split()[0] == first
    assert "Python 3.9." in project.log(0)


def test_two_runs_build_at_once_and_a_killed_build_ends_well(project, box, index):
    one = box()
    project.config(SHOW, machines=[one.machine], requirements=["alpha"], gpus=0)
    index.gate.clear()
    run = project.start()
    until(lambda: index.downloads)
    kill(run)
    one.crash()
    one.plug()
    index.downloads.clear()
    runs = [project.start("run", "config.yml") for _ in range(2)]
    until(lambda: len(list(one.work_dir.glob("kept/users/*/*"))) >= 6 and index.downloads)
    index.gate.set()
    assert all("1 succeeded" in ends(each) for each in runs)
    assert len(index.downloads) <= 4  # for each of two wheels, its metadata and then all of it
    project.call("resume", project.run_dir)
    project.call("gc", "--yes")
    assert not [*one.work_dir.glob("kept/*/*")]


def test_an_environment_that_a_cleaner_has_thinned_is_built_again(project, box, index):
    project.config(SHOW, machines=[(one := box()).machine], requirements=["alpha"])
    project.run()
    next(venvs(one)[0].rglob("beta.py")).unlink()
    again(project)
    assert project.log(0).split() == ["1.0", "1.0"]


def test_a_package_that_does_not_exist_is_named_once(project, box, index):
    project.config(SHOW, machines=[box().machine, box().machine], requirements=["gamma"])
    said = project.run(expect=1).said
    assert said.count("gamma was not found") == 1, said
    assert all(not row["attempts"] for row in project.export())


def test_a_python_that_cannot_be_had_says_what_to_do(project, box, index):
    project.write("pyproject.toml", PROJECT.replace("3.9", "3.77"))
    project.config(machines=[box(env=NO_PYTHONS).machine], requirements="pyproject.toml")
    said = project.run(expect=1).said
    assert "need Python >=3.77" in said and "machine's `path`" in said


def test_a_function_gets_our_python_and_its_packages(project, box, index, monkeypatch):
    for name in ("HOME", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, project.environ[name])

    def look():
        import beta

        return beta.VERSION, sys.version_info[:2]

    ours = Path(sys.base_prefix, "bin")  # the machine has it too, behind an older one
    machine = box(path=f"{Path(python('3.9')).parent}:{ours}", env=NO_PYTHONS).machine
    with rt.Pool([machine], requirements=["beta"]) as pool:
        assert pool.executor().submit(look).result() == ("1.0", sys.version_info[:2])


def test_a_job_has_requirements_and_data(project, box, index):
    project.write("data/x", "seen\n")
    project.write("m.yml", json.dumps({"machines": [as_keys(box().machine)]}))
    keys = "--set", "requirements=[beta]", "--set", "data=[data]"
    done = project.call("exec", "--on", "m.yml", *keys, "--", "beta; cat data/x")
    assert done.stdout.split() == ["1.0", "seen"]
    assert "no files" in project.call("fetch", expect=None).said


def test_a_build_of_torch_that_cannot_use_the_gpus_is_never_silent(project, box):
    wheel(project.code / "wheels", "torch", "2.0+cpu")
    project.environ["UV_OFFLINE"] = "1"
    smi = gpus_of((one := box()).machine).bin / "nvidia-smi"
    smi.write_text(smi.read_text().replace("echo simulated", "echo 550.54.15"))
    project.config(machines=[one.machine], requirements=["--no-index", "-f wheels", "torch"])
    assert "build without CUDA" in project.run(expect=1).said
    chosen = again(project, "--set", "requirements=[--no-index, -f wheels, torch==2.0+cpu]")
    assert "cannot use this machine's GPUs" in chosen.said
    assert "CUDA" not in again(project, "--set", "gpus=0").said


@pytest.mark.parametrize(
    ("versions", "driver", "fits"),
    [
        ({"torch": "2.13.0", "nvidia-cuda-runtime": "13.0.96"}, "580.65", True),
        ({"torch": "2.13.0", "nvidia-cuda-runtime": "13.0.96"}, "550.54.15", False),
        ({"torch": "2.5.1", "nvidia-cuda-runtime-cu12": "12.4.127"}, "550.54.15", True),
        ({"torch": "2.7.0+cu128"}, "470.1", False),
        ({"torch": "2.9.1"}, "580.65", False),
        ({"torch": "2.9.1+cpu"}, None, True),
    ],
)
def test_which_torch_suits_which_driver(versions, driver, fits):
    assert (torch.misfit(versions, driver) is None) == fits


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"requirements": "environment.yml"}, "setup: conda env update"),
        ({"requirements": "torch"}, "written as a list"),
        ({"requirements": ["requirements.txt"]}, "with no list"),
        ({"requirements": ["a @ https://me:hunter2@example.org/a.whl"]}, ".netrc"),
        ({"data": ["/srv/x"]}, "data: {data:"),
        ({"data": ["absent"]}, "which is not here"),
        ({"data": ["a", "a/b"]}, "already holds"),
        ({"data": {"all": ".."}}, "holds all of `code`"),
        ({"data": ["clocked.py"], "cwd": "/srv"}, "no copy"),
        ({"image": "--privileged"}, "an image's name"),
    ],
)
def test_what_is_refused(project, keys, words):
    project.config(**keys)
    said = project.call("check", "config.yml", expect=2).said
    assert words in said and "hunter2" not in said


def test_init_notices_a_requirements_file(project):
    project.write("requirements.txt", "alpha")
    project.call("init")
    assert "requirements.txt" in project.call("check", "config.yml").stdout


def test_a_missing_container_engine_is_named(project, box):
    machine = box(container="apptainer", env={"PATH": "/usr/bin:/bin"}).machine
    project.config(machines=[machine], image="python:3.12", gpus=0)
    assert "apptainer: it is not on the PATH" in project.run(expect=1).said


def test_a_token_in_a_url_never_reaches_the_journal(project, index):
    project.environ["TOKEN"] = "hunter22"
    url = f"{index.url}/beta/beta-1.0-py3-none-any.whl"
    project.write("requirements.txt", f"beta @ {url}?token=${{TOKEN}}")
    project.config(requirements="requirements.txt", gpus=0)
    assert "holds a secret" in project.run(expect=1).said
    assert not any(b"hunter22" in p.read_bytes() for p in project.run_dir.glob("journal*"))


def test_a_variable_in_a_wheels_path_is_a_secret_only_by_its_name(project, index):
    project.environ |= {"INDEX_TOKEN": "beta", "NAME": "beta"}
    project.config(requirements="requirements.txt", gpus=0)
    line = f"beta @ {index.url}/${{%s}}/beta-1.0-py3-none-any.whl"
    project.write("requirements.txt", line % "INDEX_TOKEN")
    assert "holds a secret" in project.run(expect=1).said
    project.write("requirements.txt", line % "NAME")
    project.call("run", "config.yml")


def test_retry_failed_reads_them_again_wherever_they_lie(project, index):
    (listed := project.home / "requirements.txt").write_text("beta")
    project.config(SHOW, requirements=str(listed), gpus=0)
    assert "`requirements`" in project.run(expect=1).said
    listed.write_text("alpha")
    project.call("resume", "--retry-failed")
