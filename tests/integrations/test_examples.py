"""Each example runs as its docstring says, on SSH hosts, with its real framework."""

import importlib.util
import re
import shutil
import subprocess
import sys

import pytest

import remotetrial as rt
from tests.support.needs import ROOT, need


@pytest.fixture
def example(tmp_path, hosts):
    def run(script, *words, needs=None):
        if needs:
            need(needs, importlib.util.find_spec(needs), "install the `frameworks` group")
        source = ROOT / "examples" / script
        folder = shutil.copytree(source.parent, tmp_path / "example")
        argv = [sys.executable, source.name, *words]
        ran = subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=170)
        assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stderr
        used = {each.machine for each in rt.load().trials}
        assert used and used <= {machine.name for machine in hosts}
        return ran.stdout

    return run


def figures(name, text):
    return [float(each) for each in re.findall(rf"\b{name}=([-+.\de]+)", text)]


@pytest.mark.parametrize(
    ("script", "needs", "low", "high"),
    [
        ("optuna/study.py", "optuna", 0, 3),  # these three start at 22.5, 1.48 and 2
        ("nevergrad/minimize.py", "nevergrad", 0, 1),
        ("ask_and_tell/loop.py", None, 0, 0.5),
        ("joblib/grid_search.py", "sklearn", 0.97, 1),
    ],
)
def test_an_optimiser(example, machines_file, script, needs, low, high):
    [best] = figures("best", example(script, machines_file, needs=needs))
    assert low <= best <= high


def test_async(example, machines_file):
    printed = example("async/early_stopping.py", machines_file)
    assert dict(re.findall(r"lr=(\S+) (\w+)", printed)) == {
        **dict.fromkeys(["0.01", "0.1"], "succeeded"),
        **dict.fromkeys(["1.5", "3.0"], "cancelled"),
    }


def test_pruning(example, machines_file):
    printed = example("pruning/compare.py", machines_file, "--trials=16", "--epoch=0.05")
    without, with_pruner = figures("pruned", printed)
    assert without == 0 < with_pruner and all(figures("gpu_seconds", printed))
    assert min(len(t.intermediate) for t in rt.load().trials if t.state == "pruned") < 20


def test_hydra(example, machines_file, tmp_path):
    launcher = ["hydra/launcher=remotetrial", f"hydra.launcher.machines='{machines_file}'"]
    example("hydra/app.py", "-m", *launcher, "lr=0.5,0.25", "steps=1", needs="hydra")
    logs = sorted(tmp_path.glob("example/multirun/*/*/*/app.log"))
    assert [figures("loss", log.read_text()) for log in logs] == [[0], [6.25]]
    assert [each.value for each in rt.load().trials] == [0, 6.25]
