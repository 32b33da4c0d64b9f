import contextlib

import pytest

from remotetrial.testing import simulated_hosts
from tests.support.sweeps import Project
from tests.ui.samples import HOSTILE, TEXTS, TRAIN


@pytest.fixture(scope="session")
def ended(tmp_path_factory):
    """A finished run, for tests that only read it. Trial 1 is the best, and the last one failed."""
    with contextlib.closing(Project(tmp_path_factory.mktemp("ended"))) as project:
        project.write("train.py", TRAIN)
        points = [{"x": -abs(n - 1) - 0.5, "text": text} for n, text in enumerate(TEXTS)]
        keys = {"name": HOSTILE, "space": points, "goal": "maximize", "gpus": 0}
        project.config("python3 train.py", **keys)
        project.ran = project.run(expect=3)
        yield project


@pytest.fixture(scope="module")
def pair():
    """Two hosts with two GPUs each, shared by a file's tests."""
    with simulated_hosts(2) as machines:
        yield machines
