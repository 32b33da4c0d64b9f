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


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as opened:
        yield opened
