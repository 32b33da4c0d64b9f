import contextlib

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


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as opened:
        yield opened
