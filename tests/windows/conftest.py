import contextlib
import os
import sys
from pathlib import Path

import pytest

collect_ignore = [] if sys.platform == "win32" else ["there"]


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    from tests.windows.wine import Wine

    folder = os.environ.get("REMOTETRIAL_TEST_WINE") or tmp_path_factory.mktemp("wine")
    with Wine(Path(folder).absolute()).running() as wine:
        yield wine


@pytest.fixture
def laptop(wine, tmp_path):
    from tests.windows.laptop import Laptop

    with contextlib.closing(Laptop(tmp_path, wine)) as laptop:
        yield laptop
