"""REMOTETRIAL_TEST_NNI lists interpreters that have the real NNI, separated by colons."""

import argparse
import json
import os

import pytest

from remotetrial.inside.nni_calls import merge_parameter
from remotetrial.runner.environment.variables import nni_variables
from tests.support.needs import need
from tests.support.trials import BARE_PYTHON, Bench

WITH_NNI = os.environ.get("REMOTETRIAL_TEST_NNI", "").split(":")

TRIAL = """
import json, os, nni, nni.trial
from nni import *
from nni.utils import merge_parameter
before = nni.get_current_parameter()
parameters = merge_parameter({"lr": 0.5, "other": 1}, nni.get_next_parameter())
%s
report_intermediate_result(0.25)
nni.trial.report_intermediate_result(True)
nni.report_final_result({"default": 0.5, "step": 9, "note": "fine"})
ids = [nni.get_experiment_id(), nni.get_trial_id(), nni.get_sequence_id()]
print(json.dumps([before, parameters, nni.get_current_parameter("lr"), ids]))
"""


def check_trial(bench, python, meanwhile):
    printed = bench.run(*python, "-c", TRIAL % meanwhile, parameters={"lr": 2})
    assert json.loads(printed) == [None, {"lr": 2.0, "other": 1}, 2, ["run1", "run1-7", 7]]
    assert bench.reports() == [
        {"value": 0.25},
        {"value": 1},
        {"value": {"default": 0.5, "step": 9, "note": "fine"}, "final": True},
    ]


def test_a_script_runs_with_no_nni(tmp_path):
    check_trial(Bench(tmp_path), BARE_PYTHON, "")


@pytest.mark.parametrize("python", WITH_NNI)
@pytest.mark.parametrize(
    "meanwhile",
    [
        "import sys; assert 'nni.runtime' not in sys.modules and 'numpy' not in sys.modules",
        "from nni.utils import OptimizeMode; assert nni.load(nni.dump([1])) == [1]",
        "import nni.common.serializer; from nni.tuner import Tuner; nni.common.serializer.trace"
        "; assert os.environ['NNI_PLATFORM'] == 'local'",
    ],
    ids=["calls only", "attributes", "modules"],
)
def test_the_same_script_runs_beside_the_real_nni(tmp_path, python, meanwhile):
    need("nni", python, "set REMOTETRIAL_TEST_NNI to interpreters that have NNI")
    bench = Bench(tmp_path)
    bench.environ.update(nni_variables(bench.environ, "/code", local=True))
    check_trial(bench, [python], meanwhile)
    assert os.listdir(bench.output) == []


def test_a_broken_nni_leaves_the_trial_calls_working(tmp_path):
    bench = Bench(tmp_path)
    (tmp_path / "site" / "nni").mkdir(parents=True)
    (tmp_path / "site" / "nni" / "__init__.py").write_text("import a_missing_dependency")
    bench.environ["PYTHONPATH"] += f":{tmp_path / 'site'}"
    meanwhile = "try: nni.trace\nexcept ImportError as e: assert e.name == 'a_missing_dependency'"
    check_trial(bench, BARE_PYTHON, meanwhile + "\nimport nni")


def test_the_rest_of_nni_says_that_it_is_not_installed(tmp_path):
    bench = Bench(tmp_path)
    (bench.output / "nni").mkdir()  # a folder of that name is no package
    script = """
import nni
for use in ("nni.trace", "import nni.nas.nn"):
    try: exec(use)
    except (AttributeError, ImportError) as error: print(error)
"""
    attribute, module = bench.run(*BARE_PYTHON, "-c", script).splitlines()
    assert attribute.startswith("nni.trace needs the whole nni package")
    assert module.startswith("nni.nas needs the whole nni package")


def test_variables_agree_with_the_calls():
    ours = {"REMOTETRIAL_RUN_ID": "run1", "REMOTETRIAL_TRIAL_ID": "7"}
    assert nni_variables({**ours, "REMOTETRIAL_OUTPUT_DIR": "/out"}, "/code", local=False) == {
        "NNI_PLATFORM": "remote",
        "NNI_EXP_ID": "run1",
        "NNI_TRIAL_JOB_ID": "run1-7",
        "NNI_TRIAL_SEQ_ID": "7",
        "NNI_OUTPUT_DIR": "/out",
        "NNI_SYS_DIR": "/out",
        "NNI_CODE_DIR": "/code",
    }


def test_merge_parameter_keeps_the_types_of_the_defaults():
    options = argparse.Namespace(lr=0.5, batch=8, path=None)
    assert merge_parameter(options, None) is options
    merge_parameter(options, {"lr": 1, "path": [1]})
    assert repr(vars(options)) == "{'lr': 1.0, 'batch': 8, 'path': [1]}"
    with pytest.raises(ValueError, match=r"'batch' is 16\.0.*type int"):
        merge_parameter(options, {"batch": 16.0})
    with pytest.raises(ValueError, match="'TRIAL_BUDGET' has no default"):
        merge_parameter(options, {"TRIAL_BUDGET": 3})
