import contextlib
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.sweeps import Project

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Under `&` or nohup these are ignored, and every process that a test starts would inherit that.
for name, usual in ("SIGINT", signal.default_int_handler), ("SIGHUP", signal.SIG_DFL):
    if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, usual)

SLOW = (
    "tests/engine/slurm/test_faults.py",
    "tests/faults/test_disks.py",
    "tests/faults/test_unruly.py",
    "tests/pausing/test_losses.py",
    "tests/pausing/test_moving.py",
    "tests/ranking/test_sweeps.py",
    "tests/sweeps/test_auto_packing.py",
    "tests/ui/page/test_figures.py",
    "tests/ui/page/test_honesty.py",
    "tests/unattended/test_awkward_moments.py",
    "tests/unattended/test_limits.py",
)
"""The files that `tox -e slow` runs."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker("slow")


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as opened:
        yield opened
