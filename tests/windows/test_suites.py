"""The project's own tests, run by the Windows Python."""

import subprocess
import tempfile

import pytest

from tests.support.needs import ROOT
from tests.windows import bridge
from tests.windows.wine import windows_path

pytestmark = [pytest.mark.windows, pytest.mark.timeout(1800)]


@pytest.mark.parametrize(
    "suite", ["config", "record", "scheduler", "search", "transport", "windows/there"]
)
def test_they_pass_on_windows(wine, suite, capsys):
    with bridge.serving() as address, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        words = "-m", "pytest", "-q", "-p", "tests.windows.plugin", "-p", "no:cacheprovider"
        ssh = windows_path(wine.ssh_folder)
        done = subprocess.run(
            wine.argv(wine.python, *words, f"tests/{suite}"),
            env={**wine.variables(folder), bridge.VARIABLE: address, "REMOTETRIAL_TEST_SSH": ssh},
            cwd=ROOT,
            input="",
            capture_output=True,
            errors="replace",
        )
    assert done.returncode == 0, done.stdout + done.stderr
    with capsys.disabled():
        print(f"\n{suite}: {done.stdout.splitlines()[-1]}")
