import contextlib

import pytest

from remotetrial.record import Journal, Meta, Reader, RunFolder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return RunFolder.create("first")


@pytest.fixture
def journal(folder):
    meta = Meta()
    meta.id, meta.state = "first", "running"
    Journal.create(folder, meta)
    with contextlib.closing(Journal(folder)) as journal:
        yield journal


@pytest.fixture
def reader(folder, journal):
    with Reader(folder) as reader:
        yield reader
