import pytest

from tests.support import slurm as support
from tests.support.sshd import sshd


@pytest.fixture(scope="package")
def cluster():
    with support.cluster() as started:
        yield started


@pytest.fixture
def slurm(cluster):
    """The cluster, with an empty queue."""
    yield cluster
    cluster.clear()


@pytest.fixture
def login(slurm):
    """The cluster's login node, on OpenSSH."""
    with sshd(env=slurm.env) as server:
        yield server


@pytest.fixture
def hurried(project):
    """Shortens the waits of the project's dispatchers: `hurried("cluster.IDLE = 1")`."""

    def shorten(*changes):
        project.set_waits("from remotetrial.engine.slurm import cluster, queue", *changes)

    return shorten
