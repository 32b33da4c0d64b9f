import dataclasses
import functools
import importlib.util
import os
import sys
from pathlib import Path

import attrs
import pytest

import remotetrial as rt
from tests.support.needs import need, pythons


@dataclasses.dataclass
class Model:
    weights: tuple


def test_closures_lambdas_and_classes_need_nothing_installed(hosts, bare_python):
    offset = 10

    async def later(x):
        return x

    with rt.Pool(attrs.evolve(hosts[0], path=bare_python)) as pool:
        trials = [
            pool.submit(
                lambda x: (x + offset, os.environ["CUDA_VISIBLE_DEVICES"]), {"x": 1}, gpus=2
            ),
            pool.submit(lambda m: Model(m.weights * 2), {"m": Model((1,))}, gpus=0),
            pool.submit(functools.partial(pow, exp=3), {"base": 2}, gpus=0),
            pool.submit(later, {"x": (1, {2: 3})}, gpus=0),
        ]
        results = [trial.result() for trial in trials]
    assert [each.value for each in results] == [(11, "0,1"), Model((1, 1)), 8, (1, {2: 3})]
    assert results[1].parameters == {"m": "Model(weights=(1,))"}


def test_what_it_returns_is_its_value_and_its_report(pool):
    def reports_only():
        rt.report(0.25)

    mixed = pool.submit(lambda: {"loss": 0.5, "model": Model(())}, gpus=0).result()
    assert (mixed.value, mixed.metrics) == ({"loss": 0.5, "model": Model(())}, {"loss": 0.5})
    assert pool.submit(reports_only, gpus=0).result().value == 0.25


def test_it_runs_after_setup_and_is_retried(hosts):
    def flaky():
        if os.environ["REMOTETRIAL_ATTEMPT"] == "1":
            raise OSError("once")
        return os.environ["MADE"]

    setup = f'export MADE=by-setup PATH="{Path(sys.executable).parent}:$PATH"'
    with rt.Pool(hosts[0], setup=setup, preload=["json"]) as pool:
        result = pool.submit(flaky, retries=1, gpus=0).result()
    assert (result.value, result.attempts) == ("by-setup", 2)


def test_the_whole_traceback_is_shown_without_secrets(pool, monkeypatch):
    def outermost():
        try:
            raise KeyError("the cause")
        except KeyError as error:
            raise ValueError("line\n" * 30 + os.environ["TOKEN"]) from error

    monkeypatch.setenv("THE_TOKEN", "hunter2hunter2")
    with pytest.raises(rt.TrialError) as caught:
        pool.submit(outermost, gpus=0, env={"TOKEN": "${THE_TOKEN}"}).result()
    text = str(caught.value)
    assert "in outermost" in text and "KeyError: 'the cause'" in text and "call.py" not in text
    pool.close()
    assert not [p for p in pool.dir.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


def test_a_result_that_cannot_come_back_says_so(pool):
    with pytest.raises(rt.TrialError, match="result cannot be sent back"):
        pool.submit(lambda: (x for x in ()), gpus=0).result()


def other_python():
    found = pythons(*(f"3.{minor}" for minor in {8, 9, 10, 12, 13} - {sys.version_info.minor}))
    need("another-python", found, "install a second Python, 3.8 or later")
    return found[0]


def test_another_python_is_refused_with_the_way_out(hosts, tmp_path):
    for name in ("bin", "code"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/python3").symlink_to(other_python())
    (tmp_path / "code/work.py").write_text(
        "import sys\ndef minor(x): return sys.version_info[1], x\ndef code(): return lambda: 1"
    )
    machine = attrs.evolve(hosts[0], path=str(tmp_path / "bin"))
    with rt.Pool(machine, code=tmp_path / "code") as pool:
        for refused in (pool.submit(lambda: 1), pool.submit("work:minor", {"x": lambda: 1})):
            with pytest.raises(rt.TrialError, match=r'cpython 3\..*"module:function"') as caught:
                refused.result()
            assert caught.value.result.attempts == 0
        minor, x = pool.submit("work:minor", {"x": {1, 2}}).result().value
        assert minor != sys.version_info.minor and x == {1, 2}
        with pytest.raises(rt.TrialError, match="holds code pickled by cpython"):
            pool.submit("work:code").result()


@pytest.mark.parametrize("kind", ["bytes", "rows", "array", "closure"])
def test_a_large_argument_reaches_a_machine_once(hosts, tmp_path, kind):
    if kind == "array":
        need("numpy", importlib.util.find_spec("numpy"), "pip install numpy")
        data = importlib.import_module("numpy").arange(125_000.0)
    else:
        data = os.urandom(1 << 20) if kind == "bytes" else [[x / 2] * 1100 for x in range(100)]

    def size(x, given=None):
        return len(given) + x

    with rt.Pool(attrs.evolve(hosts[0], work_dir=str(tmp_path / "work"))) as pool:
        if kind == "closure":
            calls = [(lambda x: size(x[0], data), {"x": (x,)}) for x in range(4)]
        else:
            calls = [(size, {"x": x, "given": data}) for x in range(4)]
        results = [each.result() for each in [pool.submit(*call, gpus=1) for call in calls]]
    assert [each.value - len(data) for each in results] == [0, 1, 2, 3]
    assert len(str(results[0].parameters)) < 400
    for store in (tmp_path / "work/objects", pool.dir / "objects"):
        assert len([path for path in store.iterdir() if path.stat().st_size > 500_000]) == 1


def test_large_arguments_keep_their_identity(pool):
    data = [0.5] * 20_000
    parameters = {"a": data, "same": data, "equal": list(data)}
    trial = pool.submit(lambda a, same, equal: (a is same, a is equal), parameters, gpus=0)
    assert trial.result().value == (True, False)


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes and imports a module in `tmp_path/code/src`."""
    (folder := tmp_path / "code/src").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)
    names = []

    def make(name, text):
        names.append(name)
        (folder / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield make
    for name in names:
        del sys.modules[name]


def test_edited_code_is_picked_up(hosts, tmp_path, module):
    edited = module("edited", "def answer(): return 1")
    with rt.Pool(hosts[0], code=tmp_path / "code") as pool:
        assert pool.submit(edited.answer, gpus=0).result().value == 1
        Path(edited.__file__).write_text("def answer(): return 2")
        assert pool.submit("edited:answer", gpus=0).result().value == 2
        Path(edited.__file__).write_text("def answer(): return 3")
        assert pool.search(edited.answer, gpus=0).wait().trials[0].value == 3


def test_a_module_outside_the_code_travels_with_the_function(pool, module):
    import cloudpickle

    module("helper", "def twice(x): return 2 * x")
    user = module("user", "import helper\ndef train(x): return helper.twice(x)")
    assert pool.submit(user.train, {"x": 4}, gpus=0).result().value == 8
    assert not cloudpickle.list_registry_pickle_by_value()
