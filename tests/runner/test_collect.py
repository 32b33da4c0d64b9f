import os
from pathlib import Path

import pytest

from remotetrial.runner import files
from remotetrial.runner.layout import Layout


@pytest.fixture
def layout(tmp_path):
    return Layout(str(tmp_path), "run", "place")


@pytest.fixture
def copy(layout):
    folder = Path(layout.code("environment"))
    (folder / "deep").mkdir(parents=True)
    (folder / "train.py").write_text("12345")
    Path(f"{folder}.ready").touch()
    return folder


def test_a_copy_goes_with_its_marker_and_a_second_call_finds_nothing(layout, copy):
    assert [files.collect(layout, [], ["run"]) for _ in range(2)] == [5, 0]
    assert not list(copy.parent.iterdir())


def test_a_trial_s_file_is_found_behind_any_number_of_others(layout, copy):
    for number in range(20_001):
        os.mkdir(f"{copy}/{number}")
    (copy / "deep/model.pt").write_text("123")
    os.utime(f"{copy}.ready", ns=(0, (copy / "train.py").stat().st_ctime_ns))
    assert files.survey(layout)["run"]["outputs"] == 3
    assert files.collect(layout, [], ["run"]) == 0
    assert (copy / "deep/model.pt").exists()
