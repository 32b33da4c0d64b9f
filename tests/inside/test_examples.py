"""The examples' scripts learn, and their metrics arrive."""

import importlib.util
import sys

from ruamel.yaml import YAML

from remotetrial.template import Template
from tests.support.metrics import Printed
from tests.support.needs import ROOT, need
from tests.support.trials import BARE_PYTHON, Bench

EXAMPLES = ROOT / "examples"


def test_quickstart(tmp_path):
    config = YAML(typ="safe").load(EXAMPLES / "quickstart" / "config.yml")
    template = Template(config["command"])
    template.check(config["space"])

    def accuracy(lr):
        argv = template.render({"lr": lr, "hidden": 16, "momentum": 0.5}).argv
        _, script, *options = map("".join, argv)
        printed = Bench(tmp_path / str(lr)).run(
            *BARE_PYTHON, EXAMPLES / "quickstart" / script, *options
        )
        reports = Printed(config["metric_pattern"]).feed(printed.encode())
        assert [report["step"] for report in reports] == list(range(15))
        return reports[-1]["value"]["accuracy"]

    assert accuracy(0.001) < 0.8 and accuracy(0.05) > 0.9


def test_nni(tmp_path):
    bench = Bench(tmp_path)
    parameters = {"lr": 0.01, "degree": 7, "decay": 0}
    bench.run(*BARE_PYTHON, EXAMPLES / "nni" / "train.py", parameters=parameters)
    first, *_, last = bench.reports()
    assert last["final"] and last["value"]["default"] < 0.02 < first["value"]


def test_pytorch(tmp_path):
    need("torch", importlib.util.find_spec("torch"), "pip install torch")
    bench = Bench(tmp_path)
    bench.environ["OMP_NUM_THREADS"] = "1"
    parameters = {"epochs": 2, "channels": 8, "lr": 0.01}
    bench.run(sys.executable, EXAMPLES / "pytorch" / "train.py", parameters=parameters)
    assert bench.reports()[-1]["value"]["accuracy"] > 0.4  # chance is 0.125
    assert (bench.output / "model.pt").is_file()
