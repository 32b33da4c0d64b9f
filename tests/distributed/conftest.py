import os
import sys

import attrs
import pytest

from remotetrial.testing import simulated_hosts


@pytest.fixture
def pair(tmp_path):
    """Two machines with two GPUs each, one `work_dir`, and the tests' own Python."""
    keys = {"work_dir": str(tmp_path / "shared"), "path": os.path.dirname(sys.executable)}
    with simulated_hosts(2, gpus=2) as machines:
        yield [attrs.evolve(each, **keys) for each in machines]
