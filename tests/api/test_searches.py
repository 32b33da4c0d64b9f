import importlib.util
import signal
import subprocess
import sys

import pexpect
import pytest

import remotetrial as rt
from tests.api.trials import gated, is_alive, pid_in
from tests.support.needs import need
from tests.support.waiting import until


def test_a_search_finds_the_best(pool):
    def train(x, state):
        if x == 0:
            raise ValueError("zero")
        return {"loss": (x - 2) ** 2, "x": -x}

    space = {"x": range(4), "state": "on"}
    search = pool.search(train, space, goal="minimize", metric="loss", gpus=1)
    assert search.wait() is search and search.done()
    assert (search.best.parameters["x"], search.best.value) == (2, {"loss": 0, "x": -2})
    assert [each.state for each in search.trials] == ["failed", *["succeeded"] * 3]
    pool.close()
    assert rt.load(pool.dir).trials == search.wait().trials

    need("pandas", importlib.util.find_spec("pandas"), "pip install pandas")
    frame = search.to_dataframe().dropna(subset="value")
    assert frame[["x", "value", "metrics.x"]].to_numpy().tolist() == [
        [1, 1, -1],
        [2, 0, -2],
        [3, 1, -3],
    ]
    assert list(frame)[:4] == ["number", "x", "parameters.state", "value"]
    assert set(frame["state"]) == {"succeeded"} and set(frame["parameters.state"]) == {"on"}


def test_a_missing_extra_is_named(pool, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(rt.Error, match="pip install pandas"):
        pool.search("true", gpus=0).to_dataframe()


def test_a_terminal_shows_progress_and_an_interrupt_says_what_goes_on():
    script = (
        "import remotetrial as rt, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "rt.Pool().search('sleep {{s}}', {'s': (0, 100)}, trials=20, gpus=0).wait()"
    )
    with pexpect.spawn(sys.executable, ["-c", script], timeout=60, encoding="utf-8") as child:
        child.expect_exact("has only 2 points")
        child.expect_exact("1 succeeded, 1 running of 2")
        child.sendintr()
        child.expect_exact("The search goes on")
        assert "threading.py" not in child.before
        child.expect(pexpect.EOF)


def test_a_lone_trial_has_no_goal_to_pick_its_best_report_by(pool):
    with pytest.raises(rt.ConfigError, match="needs a `goal`"):
        pool.submit("true", summary="best")


def test_pruning_frees_the_gpu_and_is_mirrored(hosts, tmp_path):
    import optuna

    def train(loss):
        rt.report(loss, step=0)
        return gated(tmp_path / "no") if loss > 1 else loss

    storage = f"sqlite:///{tmp_path}/study.db"
    pruner = {"name": "threshold", "upper": 1}
    with rt.Pool(hosts[0]) as pool:
        space = {"loss": [5.0, 0.5]}
        search = pool.search(train, space, goal="minimize", pruner=pruner, storage=storage, gpus=2)
        assert [each.state for each in search.wait(60).trials] == ["pruned", "succeeded"]
    study = optuna.load_study(study_name=None, storage=storage)
    assert [each.state.name for each in study.trials] == ["PRUNED", "COMPLETE"]


def test_stopping_a_search(pool, tmp_path):
    search = pool.search(gated, {"gate": str(tmp_path / "no"), "value": range(50)}, gpus=1)
    until(lambda: sum(each.state == "running" for each in search.trials) == 4)
    with pytest.raises(TimeoutError, match="4 running"):
        search.wait(0)
    search.stop()
    assert [each.state for each in search.wait(0).trials] == ["cancelled"] * 4


def test_a_closed_pools_search_resumes(hosts, tmp_path, capsys):
    with rt.Pool(hosts[0]) as pool:
        space = {"gate": str(tmp_path / "gate"), "value": [1, 3, 2]}
        search = pool.search(gated, space, goal="maximize", gpus=1)
        until(lambda: search.trials)
    assert "stopped" in repr(search)
    assert "`with` block has ended" in capsys.readouterr().err
    (tmp_path / "gate").touch()
    resumed = rt.resume()
    assert [each.value for each in resumed.trials] == [1, 3, 2] and resumed.best.number == 1


@pytest.fixture
def config(tmp_path, machines_file):
    (tmp_path / "code").mkdir()
    (path := tmp_path / "code/config.yml").write_text(
        f"command: echo pid $$; until [ -e {tmp_path}/gate ]; do sleep 0.02; done; "
        "echo v={{x}}\n"
        f"space: {{x: [1, 2]}}\nmetric_pattern: v=(.*)\ngoal: maximize\nmachines: {machines_file}\n"
    )
    yield path
    (tmp_path / "gate").touch()


def test_run_and_load(config, tmp_path):
    (tmp_path / "gate").touch()
    search = rt.run(config, tmp_path / "run", overrides=["goal=minimize"])
    assert search.best.value == rt.load().wait().best.value == 1 and search.dir == tmp_path / "run"
    with pytest.raises(rt.ConfigError, match="9 GPUs"):
        rt.run(config, overrides=["gpus=9"])
    with pytest.raises(rt.ConfigError, match="neither a run's id"):
        rt.load("nothing")


def test_resume_tells_of_an_edit_that_it_passes_over(config, tmp_path, capsys):
    (tmp_path / "gate").touch()
    rt.run(config, tmp_path / "run")
    config.write_text(config.read_text() + "retries: 2\n")
    rt.resume()
    assert "To follow the file, add: overrides=['retries=2']" in capsys.readouterr().err
    rt.resume(overrides=["retries=2"])
    assert "differs" not in capsys.readouterr().err


def first_pid(run):
    log = run / "trials/0/stdout.log"
    return until(lambda: log.exists() and pid_in(log.read_text()))


def test_an_interrupt_in_a_script_stops_the_trials(config, tmp_path):
    script = (
        "import remotetrial as rt, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); rt.run(*sys.argv[1:])"
    )
    with subprocess.Popen([sys.executable, "-c", script, config, tmp_path / "run"]) as process:
        try:
            pid = first_pid(tmp_path / "run")
            assert not rt.load(tmp_path / "run").done()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT and not is_alive(pid)
    (tmp_path / "gate").touch()
    assert rt.resume(tmp_path / "run").best.value == 2


SCRIPT = """
import os, sys, time, remotetrial as rt
def gated(gate):
    print("pid", os.getpid())
    for _ in range(6000):
        if os.path.exists(gate): return [os.getpid()]
        time.sleep(0.02)
pool = rt.Pool(sys.argv[1], dir=sys.argv[2])
pool.submit(gated, {"gate": sys.argv[3]}, gpus=1)
sys.stdin.read()
"""


@pytest.mark.parametrize("end", ["exit", "kill"])
def test_a_script_that_ends_without_closing(machines_file, tmp_path, end):
    argv = [sys.executable, "-c", SCRIPT, machines_file, tmp_path / "run", tmp_path / "gate"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        pid = first_pid(tmp_path / "run")
        if end == "kill":
            process.kill()
        said = process.communicate()[1]
        assert b"Traceback" not in said
        assert (b"unfinished trials are stopped" in said) == (end == "exit")
    assert is_alive(pid) == (end == "kill")
    (tmp_path / "gate").touch()
    [trial] = rt.resume(tmp_path / "run").trials
    expected = ("succeeded", [pid]) if end == "kill" else ("cancelled", None)
    assert (trial.state, trial.value, trial.attempts) == (*expected, 1)
