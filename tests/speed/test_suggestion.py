"""Suggesting `preload`, when imports are a large share of the trials' time."""

import pytest

from remotetrial.engine.advice import preload_advice
from remotetrial.inside.imports import outside_modules
from tests.support.waiting import until

SLOW = "import time; time.sleep(0.7)"


@pytest.mark.parametrize(
    ("seconds", "usual", "modules"),
    [
        ({"os": 0.0, "torch": 2.0, "torch.nn": 0.001, "timm": 1.0}, 4.0, "[torch, timm]"),
        ({"torch": 2.0}, 8.0, "[torch]"),
        ({"torch": 2.0}, 9.0, None),
        ({"numpy": 0.1}, 0.15, None),
        ({}, 1.0, None),
    ],
)
def test_only_slow_imports_in_short_trials_are_worth_a_word(seconds, usual, modules):
    advice = preload_advice(seconds, usual)
    assert f"`preload: {modules}`" in advice if modules else advice is None


def test_imports_are_followed_through_the_projects_files_without_running_them(project):
    project.write("model/__init__.py", "from . import layers\nraise SystemExit")
    project.write("model/layers.py", "from .parts.head import Head\nimport torch.nn as nn")
    project.write("model/parts/head.py", "from ..broken import x\nfrom scipy import stats")
    project.write("model/broken.py", "def (")
    project.write("model/__main__.py", "import model, yaml\ndef later():\n    import pandas")
    found = outside_modules(str(project.code), ["model", "model.__main__"])
    assert sorted(found) == ["scipy", "scipy.stats", "torch.nn", "yaml"]


def start(project, script):
    """An endless run, with the packages `slow` and `quick` installed outside its code."""
    site = project.home / "site"
    site.mkdir()
    (site / "remotetrial.py").touch()  # hides the installed one, which machines do not have
    (site / "slow.py").write_text(SLOW)
    (site / "quick.py").write_text(
        "import os\nif 'REMOTETRIAL_TRIAL_ID' not in os.environ:\n"
        "    os.mkdir(os.environ['BOARD'] + '/timed' + os.environ['CUDA_VISIBLE_DEVICES'])"
    )
    project.write("train.py", script + "\nimport clocked; clocked.note('end')")
    keys = {"space": {"x": {"uniform": [0, 1]}}, "search": "random", "trials": 1000}
    project.config("python train.py", concurrency=3, env={"PYTHONPATH": str(site)}, **keys)
    return project.start()


def wait_for_a_further_wave(project):
    ended = len(project.clock())
    until(lambda: len(project.clock()) > ended + 3)


def test_preload_is_suggested_once_with_the_slow_modules(project):
    project.write("model.py", "import json, slow")
    run = start(project, "import model")
    until(lambda: "`preload: [slow]`" in run.said())
    wait_for_a_further_wave(project)
    assert run.said().count("`preload") == 1


def test_trials_that_spend_their_time_on_work_get_no_suggestion(project):
    run = start(project, f"import quick\n{SLOW}")
    until((project.board / "timed").exists)
    wait_for_a_further_wave(project)
    assert "`preload" not in run.said()
