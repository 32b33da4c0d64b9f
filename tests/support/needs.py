"""Skipping tests whose outside parts are absent, unless the caller insists on them."""

import os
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
