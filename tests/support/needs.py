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


def python(version):
    """The path of a real interpreter such as "3.8", from pyenv or PATH."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"), "versions")
    found = [*glob.glob(f"{pyenv}/{version}.*/bin/python"), shutil.which(f"python{version}")]
    need(f"python{version}", found[0], f"install Python {version}")
    return found[0]
