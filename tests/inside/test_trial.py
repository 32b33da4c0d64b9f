import importlib.util
import math
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import remotetrial as rt
from remotetrial.runner.metrics.calls import CallReader
from tests.support.needs import need


@pytest.fixture(autouse=True)
def outside(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("PARAMS", "PARAMS_FILE", "METRICS", "OUTPUT_DIR"):
        monkeypatch.delenv(f"REMOTETRIAL_{name}", raising=False)


@pytest.fixture
def reports(monkeypatch, tmp_path):
    path = tmp_path / "metrics"
    monkeypatch.setenv("REMOTETRIAL_METRICS", str(path))
    return lambda: CallReader().feed(path.read_bytes())


def test_outside_a_trial_the_calls_are_harmless(tmp_path):
    rt.report(0.9)
    assert (rt.params(), rt.output_dir(), os.listdir()) == ({}, tmp_path, [])


def test_variables_are_read_at_each_call(monkeypatch, tmp_path):
    (tmp_path / "big.json").write_text('{"name": "é"}', encoding="utf-8")
    monkeypatch.setenv("REMOTETRIAL_PARAMS_FILE", "big.json")
    assert rt.params() == {"name": "é"}
    monkeypatch.setenv("REMOTETRIAL_PARAMS", '{"lr": 0.1}')
    monkeypatch.setenv("REMOTETRIAL_OUTPUT_DIR", str(tmp_path / "out"))
    assert (rt.params(), rt.output_dir()) == ({"lr": 0.1}, tmp_path / "out")


def test_each_way_to_report(reports):
    rt.report(0)
    rt.report(loss=0.3, step=0)
    rt.report({"a": 1, 2: Decimal("0.5"), "note": "two\nlines"}, b=-math.inf)
    rt.report(0.9, loss=0.1, final=True)
    rt.report("high")
    assert reports() == [
        {"value": 0},
        {"value": {"loss": 0.3}, "step": 0},
        {"value": {"a": 1, "2": 0.5, "note": "two\nlines", "b": -math.inf}},
        {"value": {"default": 0.9, "loss": 0.1}, "final": True},
        {"problem": "line 5 of REMOTETRIAL_METRICS: expected a number, but got 'high'."},
    ]


def test_numpy_values(reports):
    import numpy as np

    rt.report(np.float32(0.5), step=np.int64(3))
    rt.report(a=np.array(1.5), b=np.array([[2]]), c=np.arange(2), d=np.longdouble(4), e=np.True_)
    assert reports() == [
        {"value": 0.5, "step": 3},
        {"value": {"a": 1.5, "b": 2, "c": [0, 1], "d": 4.0, "e": True}},
    ]


def test_tensors(reports):
    need("torch", importlib.util.find_spec("torch"), "pip install torch")
    import torch

    rt.report(torch.ones(1, requires_grad=True) / 2)
    rt.report(loss=torch.tensor(0.25, dtype=torch.bfloat16))
    assert reports() == [{"value": 0.5}, {"value": {"loss": 0.25}}]


def test_long_reports_from_many_threads_stay_whole(reports):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: rt.report(n=n, padding="x" * 50_000), range(100)))
    assert sorted(report["value"]["n"] for report in reports()) == list(range(100))


@pytest.mark.parametrize(("rank", "reports"), [("0", True), ("1", False)])
def test_under_torchrun_only_the_first_worker_reports(tmp_path, monkeypatch, rank, reports):
    monkeypatch.setenv("REMOTETRIAL_METRICS", str(tmp_path / "metrics"))
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", rank)
    rt.report(1.0)
    assert (tmp_path / "metrics").exists() == reports
