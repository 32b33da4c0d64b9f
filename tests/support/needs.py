"""Skipping tests whose outside parts are absent, unless the caller insists on them."""

import glob
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def need(part, present, hint):
    """Skips without `part`. With REMOTETRIAL_TEST_REQUIRE=all, or a list that names it, fails."""
    if present:
        return
    required = os.environ.get("REMOTETRIAL_TEST_REQUIRE", "").split(",")
    if part in required or "all" in required:
        pytest.fail(f"{part} is required here: {hint}")
    pytest.skip(f"needs {part}: {hint}", allow_module_level=True)


def outside_data(name):
    """A folder of other people's files, which lies beside the checkout and is never copied in."""
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.is_dir():
        pytest.skip(f"no outside data in {folder}", allow_module_level=True)
    return folder


def pythons(*versions):
    """The real interpreters of versions such as "3.8", from pyenv if it can be read, or PATH."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"), "versions")
    found = [path for each in versions for path in glob.glob(f"{pyenv}/{each}.*/bin/python")]
    return [*found, *filter(None, (shutil.which(f"python{each}") for each in versions))]


def python(version):
    found = pythons(version)
    need(f"python{version}", found, f"install Python {version}")
    return found[0]
