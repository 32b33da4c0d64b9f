import contextlib

import pytest

from remotetrial.record import Journal, Reader, RunFolder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return RunFolder.create("first")


@pytest.fixture
def journal(folder):
    with contextlib.closing(Journal.create(folder, {"id": "first", "state": "running"})) as journal:
        yield journal


@pytest.fixture
def reader(folder, journal):
    with Reader(folder) as reader:
        yield reader
