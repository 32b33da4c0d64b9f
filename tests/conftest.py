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
    "tests/api/test_notebook.py",
    "tests/distributed/",
    "tests/engine/slurm/",
    "tests/everyday/",
    "tests/faults/",
    "tests/integrations/test_examples.py",
    "tests/manual/",
    "tests/pairs/",
    "tests/pausing/",
    "tests/ranking/test_sweeps.py",
    "tests/speed/",
    "tests/supplies/",
    "tests/sweeps/test_auto_packing.py",
    "tests/sweeps/test_placement.py",
    "tests/sweeps/test_sharing.py",
    "tests/sweeps/test_trust.py",
    "tests/sweeps/test_what_runs.py",
    "tests/ui/page/",
    "tests/ui/test_docs.py",
    "tests/unattended/",
)
"""What `tox -e slow` runs, apart from the tests that have an environment of their own."""

_ELSEWHERE = {"chaos", "containers", "gpu", "trainers", "windows"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        markers = {each.name for each in item.iter_markers()}
        if item.nodeid.startswith(SLOW) and not markers & _ELSEWHERE:
            item.add_marker("slow")


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as opened:
        yield opened
