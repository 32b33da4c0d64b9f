"""The benchmarks' arithmetic, and that they still run. No figure is judged here."""

import importlib.util
import json
import subprocess
import sys

import pytest

from benchmarks import network
from benchmarks.results import Absent, Table, Target, Unmeasured
from tests.support.needs import ROOT, need
from tests.support.sshd import sshd


def test_contenders_take_turns_and_are_compared_within_a_round():
    order, samples = [], {"limit": [100, 1000, 10], "ours": [80, 500, 6]}

    def take(name):
        order.append(name)
        return samples[name].pop(0)

    def refuse(error):
        raise error

    contenders = {name: lambda name=name: take(name) for name in samples}
    contenders["absent"] = lambda: refuse(Absent("install it"))
    contenders["broken"] = lambda: refuse(Unmeasured("it ended\nits log"))
    table = Table("Rate", "trials/s", "higher", "limit").measure(contenders, rounds=3)
    assert order == ["limit", "ours", "ours", "limit", "limit", "ours"]
    assert (list(table.skipped), list(table.failed)) == (["absent"], ["broken"])
    assert "0.600 (0.500 to 0.800)" in table.markdown()
    assert "skipped: install it" in table.markdown()
    assert table.verdict(Target("ours", "at least", 0.7, "limit")) == "missed"
    assert table.verdict(Target("ours", "at most", 80)) == "met"
    assert table.verdict(Target("ours", "at least", 1, "absent")) == "not measured"


def test_busy_time_counts_only_what_lies_in_the_window():
    need("psutil", importlib.util.find_spec("psutil"), "install psutil")
    from benchmarks.cases.fleet import busy_seconds

    over, straddling, inside, unfinished, later = (0, 5), (8, 12), (13, 14), (18, 99), (21, 22)
    trials = over, straddling, inside, unfinished, later
    changes = [change for began, ended in trials for change in ((began, 1), (ended, -1))]
    assert busy_seconds(changes, 10, 20) == 2 + 1 + 2


def test_a_case_runs_across_a_slow_link_and_is_reported(tmp_path):
    for package in ("psutil", "matplotlib"):
        need(package, importlib.util.find_spec(package), f"install {package}")
    if why := network.obstacle():
        pytest.skip(why)
    with sshd():  # skips without one
        pass

    def call(module, *words):
        argv = [sys.executable, "-m", module, *map(str, words)]
        done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=150)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    out, plot = tmp_path / "results.json", tmp_path / "plot.png"
    few = "--without", "parallel", "--without", "GPUs", "--peers", tmp_path
    call("benchmarks", "rate", "--quick", "--round-trip", 20, *few, "--out", out)
    (table,) = json.loads(out.read_text())["rate"]["tables"]
    assert list(table["rows"]) == ["local xargs", "local xargs with sh -c", "remotetrial"]
    assert list(table["skipped"]) == ["Dask", "Ray", "HyperQueue"]
    assert "No-op trials at 20 ms" in call("benchmarks.report", out, "--plot", plot)
    assert plot.read_bytes().startswith(b"\x89PNG")
