import contextlib

import pytest

from tests.faults.lab import Box, SmallDisk, kill_all
from tests.support.sweeps import processes_with


@pytest.fixture
def project(project):
    """Whatever a failed test leaves running is ended with it."""
    yield project
    project.open_gate()
    kill_all(lambda: processes_with(f"={project.home}\0"))


@pytest.fixture
def box():
    """Makes machines: `box(gpus=1)`."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Box(**options)))


@pytest.fixture
def small_disk(tmp_path):
    return SmallDisk(tmp_path / "disk")
