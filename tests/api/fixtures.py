"""SSH hosts whose `python3` is this one, and a home of the test's own."""

import json
import os
import sys
from pathlib import Path

import pytest

import remotetrial as rt
from remotetrial.config import dump_machines
from remotetrial.testing import simulated_hosts


@pytest.fixture(scope="package")
def hosts():
    """Two hosts with two GPUs each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        with simulated_hosts(2, gpus=2, env={"OMP_NUM_THREADS": "1"}) as machines:
            patch.undo()
            yield machines


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def machines_file(hosts, tmp_path):
    (path := tmp_path / "machines.json").write_text(json.dumps(dump_machines(hosts)))
    return path


@pytest.fixture
def pool(hosts):
    with rt.Pool(hosts) as opened:
        yield opened


@pytest.fixture
def bare_python(tmp_path):
    """A folder whose `python3` is this one with no installed package."""
    (folder := tmp_path / "bare").mkdir()
    (folder / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    (folder / "python3").chmod(0o755)
    return str(folder)
