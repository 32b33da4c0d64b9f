import pickle
import sys

import pytest

from tests.support import needs
from tests.support.needs import ROOT
from tests.support.trials import BARE_PYTHON, Bench

CALLS = """
import remotetrial as rt, nni
rt.report(rt.params()["x"], step=1)
nni.report_final_result(nni.get_next_parameter())
print(rt.output_dir())
"""


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def python_37():
    return needs.python("3.7"), "-S"


@pytest.mark.parametrize("python", [lambda: BARE_PYTHON, python_37], ids=["this Python", "3.7"])
def test_the_calls_work_with_nothing_installed(bench, python):
    assert bench.run(*python(), "-c", CALLS, parameters={"x": 2}) == f"{bench.output}\n"
    assert bench.reports() == [{"value": 2, "step": 1}, {"value": {"x": 2}, "final": True}]


def test_importing_loads_nothing_slow(bench):
    script = """
import os, sys
before = set(sys.modules)
import nni, remotetrial
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""
    assert set(bench.run(*BARE_PYTHON, "-c", script).split()) <= {
        "__future__",
        "nni",
        "remotetrial",
    }


def test_the_rest_says_that_it_is_not_installed(bench, tmp_path):
    bench.environ["PYTHONPATH"] += f":{Bench(tmp_path / 'outer run').library}"
    script = "import remotetrial as rt\ntry: rt.Pool\nexcept ImportError as error: print(error)"
    assert "needs the whole remotetrial package" in bench.run(*BARE_PYTHON, "-c", script)


def test_the_rest_comes_from_an_installed_remotetrial(bench):
    bench.environ["PYTHONPATH"] += f":{ROOT}"
    script = """
import remotetrial as rt, remotetrial.template
from remotetrial import Machine
print(rt.__file__, remotetrial.template.Template("p").program, Machine("gpu1").host, sep="\\n")
"""
    printed = bench.run(sys.executable, "-c", script).splitlines()
    assert printed == [str(bench.library / "remotetrial" / "__init__.py"), "p", "gpu1"]


def test_cloudpickle_is_there_for_those_who_ask(bench):
    import cloudpickle

    (bench.output / "in").write_bytes(cloudpickle.dumps(lambda: 6 * 7))
    script = f"""
import importlib.util, pickle, sys
assert not importlib.util.find_spec("cloudpickle")
sys.path.append({str(bench.library / "fallback")!r})
with open("in", "rb") as source, open("out", "wb") as target:
    pickle.dump(pickle.load(source)(), target)
"""
    bench.run(*BARE_PYTHON, "-c", script)
    assert pickle.loads((bench.output / "out").read_bytes()) == 42
