"""Each key given to `resume` or `set` takes effect as it would in the file, or is refused."""

import pytest

import remotetrial as rt
from remotetrial.record import Reader, RunFolder
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def home(project, monkeypatch):
    for name in ("HOME", "TMPDIR", "PATH"):
        monkeypatch.setenv(name, project.environ[name])


def stored(key):
    with Reader(RunFolder.find()) as reader:
        return getattr(reader.meta, key)


@pytest.mark.parametrize(
    ("machine", "change", "slots"),
    [
        ({}, "machines=local", 1),
        ({}, "slots=5", 5),
        ({}, "slots=null", None),
        ({"slots": 1}, "slots=5", 1),
    ],
)
def test_defaults_stay_under_the_machines(project, machine, change, slots):
    rt.run(project.config(machines=[{"host": "local", **machine}], slots=1, gpus=0))
    for overrides in ([change], ["retries=1"]):
        rt.resume(overrides=overrides)
        assert stored("machines")[0].get("slots") == slots


def test_new_machines_of_a_live_run_get_the_defaults_and_need_the_code(project):
    machine = {"host": "local", "cwd": str(project.code)}
    project.config("python3 clocked.py gate", machines=[machine], slots=1, gpus=0)
    project.start()
    until(project.clock)
    assert "no copy of `code`" in project.call("set", "machines=local", expect=2).stderr
    project.call("set", f"machines=[{{host: local, cwd: {project.code}, leave_free: 1}}]")
    assert stored("machines") == [{**machine, "slots": 1, "leave_free": 1}]


def test_the_code_is_copied_once_a_machine_needs_it(project):
    machines = [{"host": "local", "cwd": str(project.code)}]
    rt.run(
        project.config(
            "ls clocked.py", machines=machines, gpus=0, space={"x": [1, 2]}, trials=1, search="grid"
        )
    )
    search = rt.resume(overrides=["machines=local", "trials=2"])
    assert [each.state for each in search.trials] == ["succeeded"] * 2


def test_setting_code_takes_todays(project):
    project.write("t.sh", "echo v=1")
    keys = {"space": {"x": [1, 2]}, "search": "grid", "metric_pattern": "v=(.*)"}
    rt.run(project.config("sh t.sh", gpus=0, trials=1, **keys))
    project.write("t.sh", "echo v=2")
    search = rt.resume(overrides=[f"code={project.code}", "trials=2"])
    assert [each.value for each in search.trials] == [1, 2]


@pytest.mark.parametrize(
    ("keys", "change", "fix"),
    [
        ({"cwd": "/"}, "cwd=null", "Set `code` as well"),
        ({"machines": [{"host": "local", "cwd": "/"}]}, "code=.", "machines.0.cwd"),
        ({"machines": [{"host": "local", "cwd": "/"}]}, "cwd=/tmp", "machines.0.cwd"),
    ],
)
def test_a_change_of_folder_that_cannot_work_is_refused(project, keys, change, fix):
    rt.run(project.config(gpus=0, **keys))
    with pytest.raises(rt.ConfigError, match=fix):
        rt.resume(overrides=[change])


def test_a_pools_run_takes_trial_keys_for_all_its_work_and_refuses_search_keys():
    with rt.Pool(concurrency=1) as pool:
        for retries in (0, 1):
            with pytest.raises(rt.TrialError):
                pool.submit('test "$A" = 1', gpus=0, retries=retries).result()
    for change in ("trials=3", "command=true"):
        with pytest.raises(rt.ConfigError, match="no effect, as this run has only submitted"):
            rt.resume(overrides=[change])
    search = rt.resume(overrides=["env.A=1", "concurrency=4", "name=new"], retry_failed=True)
    assert [each.state for each in search.trials] == ["succeeded"] * 2
    assert (stored("concurrency"), stored("name")) == (4, "new")


def test_a_functions_parameter_may_be_named_like_a_placeholder(capsys):
    with rt.Pool() as pool:
        space = {"output_dir": [1, 2, 3]}
        search = pool.search(lambda output_dir: 1, space, gpus=0, search="grid", trials=1).wait()
    assert len(rt.resume(search.dir, overrides=["trials=9"]).trials) == 3
    assert "runs out of points at 3" in capsys.readouterr().err


def test_more_trials_undo_a_searchs_stop(project):
    gate = project.board / "open"
    with rt.Pool() as pool:
        command = f"until [ -e {gate} ]; do sleep 0.02; done"
        search = pool.search(command, {"x": [1, 2, 3]}, gpus=0, concurrency=1)
        until(lambda: search.trials)
        search.stop()
        search.wait()
    gate.touch()
    assert len(rt.resume().trials) == 1
    assert len(rt.resume(overrides=["trials=3"]).trials) == 3
