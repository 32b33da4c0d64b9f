import contextlib

import pytest

from tests.manual.pages import block_with
from tests.manual.reader import Lab, Reader


@pytest.fixture
def block(request):
    """See `runs`."""
    return block_with(*request.param)


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("lab"))) as opened:
        yield opened


@pytest.fixture
def reader(tmp_path, lab):
    with contextlib.closing(Reader(tmp_path, lab)) as opened:
        yield opened
