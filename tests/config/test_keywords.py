import importlib.util
from pathlib import Path

import pytest

from remotetrial.config import (
    read_changes,
    read_environment,
    read_machines,
    read_search,
    read_trial,
)
from remotetrial.config.settings import EnvironmentSettings, TrialSettings
from remotetrial.errors import ConfigError
from remotetrial.model.machine import Machine, Slurm
from remotetrial.model.space import Choice
from tests.support.needs import need


def test_machines_in_each_form(tmp_path):
    assert read_machines(None) == (Machine(),)
    given = ["a", Machine("me@b", gpu_indices=[1]), {"host": "c", "slurm": Slurm(max_jobs=2)}]
    assert read_machines(given) == (
        Machine("a"),
        Machine("b", user="me", gpu_indices=(1,)),
        Machine("c", slurm=Slurm(max_jobs=2)),
    )
    (tmp_path / "lab").write_text("[a, b]")
    assert read_machines(tmp_path / "lab") == read_machines("a,b") == (Machine("a"), Machine("b"))


def test_a_machine_object_is_checked():
    with pytest.raises(ConfigError, match=r"^`slots` must be a whole number, 1 or more"):
        read_machines(Machine("a", slots=0))


def test_each_call_takes_only_its_own_keys():
    assert read_trial({"gpus": 2, "timeout": None}) == TrialSettings(gpus=2)
    with pytest.raises(ConfigError, match="unknown key `setup`"):
        read_trial({"setup": "x"})
    with pytest.raises(ConfigError, match="unknown key `gpus`"):
        read_environment({"gpus": 1})


def test_code_defaults_to_none_and_yields_to_cwd():
    assert read_environment({}).code is None
    assert read_environment({"code": "."}).code == Path.cwd()
    keys = {"code": ".", "ignore_files": "x", "cwd": "/srv"}
    assert read_environment(keys) == EnvironmentSettings(cwd="/srv")


def test_a_search_from_python_values():
    trial, search = read_search({"a": range(3), "b": ("32", None)}, {"gpus": 1, "trials": 6})
    assert (trial.gpus, search.trials, search.sampler.name) == (1, 6, "grid")
    assert search.space.dimensions == {"a": Choice((0, 1, 2)), "b": Choice(("32", None))}


def test_numpy_values_become_plain():
    need("numpy", importlib.util.find_spec("numpy"), "pip install numpy")
    import numpy

    _, search = read_search({"a": numpy.arange(2), "b": [numpy.float32(0.5)]}, {})
    assert repr(search.space.dimensions) == repr({"a": Choice((0, 1)), "b": Choice((0.5,))})


@pytest.mark.parametrize(
    ("values", "message"),
    [([len], "must be numbers, text"), ({1, 2}, "must be numbers"), (range(10**12), "too long")],
)
def test_what_cannot_travel_as_json_is_refused(values, message):
    with pytest.raises(ConfigError, match=message):
        read_search({"a": values}, {})


def test_changes_to_a_live_run():
    assert read_changes(["trialConcurrency=2", "duration=1h", "machines=[a]"]) == {
        "concurrency": 2,
        "duration": 3600,
        "machines": (Machine("a"),),
    }
    with pytest.raises(ConfigError, match=r"`gpus` cannot be changed in a live run.*resume --set"):
        read_changes(["gpus=2"])
