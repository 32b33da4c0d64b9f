"""Folders, machines and requests that are not as the run first found them."""

import os

import pytest

import remotetrial as rt
from remotetrial.record import Meta, create_run
from tests.support.sweeps import processes_with
from tests.support.waiting import until


@pytest.mark.parametrize("name", ["inbox/letter.txt", "trials/0/result.json", "lock"])
def test_a_folder_with_names_that_a_run_uses_is_refused_and_left_alone(project, name):
    mine = project.write(f"out/{name}", "mine")
    project.config()
    assert "has its own" in project.call("run", "config.yml", "--dir", "out", expect=2).stderr
    assert mine.read_text() == "mine"


def test_a_run_in_the_code_folder_does_not_copy_itself(project):
    project.config("ls")
    project.run_dir = project.code
    project.run()
    assert project.log(0).split() == ["clocked.py", "config.yml"]


def test_set_gives_later_trials_the_new_variables_and_folder(project):
    command = "echo $A > {{output_dir}}/a; echo {{output_dir}}; python3 clocked.py gate"
    first = {"host": "local", "env": {"A": "old"}}
    project.config(command, machines=[first], gpus=0, concurrency=1, space={"n": [0, 1, 2]})
    run = project.start()
    for number, keys in enumerate(["env: {A: new}", "env: {A: moved}, work_dir: ~/w2"]):
        until(lambda number=number: len(project.clock("start")) > number)
        project.call("set", project.run_dir, f"machines=[{{host: local, {keys}}}]")
        project.open_gate(number)
    project.open_gate()
    assert run.wait() == 0
    assert project.log(2).startswith(f"{project.home}/w2/")
    for number, value in enumerate(["old", "new", "moved"]):
        project.call("fetch", project.run_dir, number)
        assert (project.run_dir / f"trials/{number}/artifacts/a").read_text() == f"{value}\n"


def test_resume_with_another_work_dir_collects_from_the_old_one(project):
    project.config("python3 clocked.py gate", gpus=0)
    run = project.start()
    until(project.clock)
    project.call("stop", project.run_dir, "--trial=-99999999999999999999", expect=2)
    run.kill()
    project.open_gate()
    project.call("resume", project.run_dir, "--set", "machines=[{host: local, work_dir: ~/w3}]")
    assert len(project.clock("start")) == 1


def test_a_refused_retry_leaves_the_failures(project):
    project.config("false", env={"KEY": "${MY_KEY}"})
    project.call(
        "run",
        "config.yml",
        "--dir",
        project.run_dir,
        expect=1,
        env={**project.environ, "MY_KEY": "x"},
    )
    project.call("resume", "--retry-failed", expect=2)
    assert [row["state"] for row in project.export()] == ["failed"]


def test_no_part_of_a_long_secret_shows_in_a_notice(project):
    project.environ["MY_KEY"] = secret = os.urandom(60).hex()
    project.config('echo "token $KEY" >> $REMOTETRIAL_METRICS', env={"KEY": "${MY_KEY}"})
    said = project.run().said
    assert "token ***" in said and secret[:6] not in said


def test_timeout_covers_a_trials_own_setup(project):
    project.config(setup="sleep 120", reuse=False, timeout="0.2s")
    project.run(expect=1)
    assert "timeout" in project.export()[0]["reason"]


def test_a_wrong_sampler_option_is_an_error_however_quick_the_trials(project):
    keys = {"search": {"name": "tpe", "bogus": 1}, "goal": "maximize", "trials": 1}
    project.config(space={"x": {"uniform": [0, 1]}}, **keys)
    assert "bogus" in project.run(expect=2).stderr


@pytest.fixture
def home(project, monkeypatch):
    for name in ("HOME", "TMPDIR", "PATH"):
        monkeypatch.setenv(name, project.environ[name])
    return project.home


def test_a_failed_setup_is_tried_again_by_the_next_trial(home):
    with rt.Pool(setup="test -e ~/fixed") as pool:
        with pytest.raises(rt.TrialError, match="setup"):
            pool.submit("true", gpus=0).result()
        (home / "fixed").touch()
        assert pool.submit("true", gpus=0).result().state == "succeeded"


def test_a_refused_search_and_a_huge_parameter_spoil_nothing_else(home):
    with rt.Pool(dir=home / "run") as pool:
        with pytest.raises(rt.ConfigError):
            pool.search("true", {"n": [1]}, cpus=999, gpus=0).wait()
        with pytest.raises(rt.TrialError, match="4 MiB"):
            pool.submit("true", {"text": "x" * (5 << 20)}, gpus=0).result()
        pool.search("true", {"n": [1]}, gpus=0).wait()
    assert [each.state for each in rt.resume(home / "run").trials] == ["succeeded"]


def test_what_old_versions_of_the_code_left_running_is_ended(project, home):
    setup = f"MARK={home}/$(cat version) sleep 300 &"
    with rt.Pool(code=project.code, setup=setup) as pool:
        for version in "abc":
            project.write("version", version)
            pool.submit("true", gpus=0).result()
        until(lambda: not processes_with(f"MARK={home}/a") + processes_with(f"MARK={home}/b"))
        assert processes_with(f"MARK={home}/c")


def test_python_hears_of_idle_keys_and_of_a_searchs_failures(home, capsys):
    with rt.Pool(cwd=home, code=home) as pool:
        search = pool.search(lambda x: 1 / x, {"x": [0, 1]}, gpus=0, env={"A": "$HOME/x"})
        search.wait().wait()
        with pytest.raises(rt.ConfigError, match="finite"):
            pool.submit("echo {{x}}", {"x": float("inf")})
    said = capsys.readouterr().err
    assert "`code` has no effect" in said and "$HOME" in said
    assert said.count("1 of 2 trials failed. Trial 0 failed") == 1 and "ZeroDivisionError" in said


def test_a_folder_whose_run_holds_a_slurm_job_is_not_reused(home):
    meta = Meta()
    meta.slurm_jobs = {"login": [{"id": "7"}]}
    create_run(home / "run", meta)
    with pytest.raises(rt.ConfigError, match="already holds a run"):
        rt.Pool(dir=home / "run")
