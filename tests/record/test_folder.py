import os

import pytest

from remotetrial.errors import ConfigError, RunError
from remotetrial.record import Journal, Meta, RunFolder


def test_a_run_made_elsewhere_is_found_by_id_by_path_and_as_the_latest(folder, journal, tmp_path):
    os.utime(folder.journal, (0, 0))
    other = RunFolder.create("second", tmp_path / "elsewhere")
    Journal.create(other, Meta())
    for name in ("second", other.path, None):
        assert RunFolder.find(name).path == other.path
    assert [each.path for each in RunFolder.all()] == [folder.path, other.path]


def test_a_runs_folder_is_private(folder):
    assert folder.path.stat().st_mode & 0o777 == 0o700


def test_a_run_that_is_not_there_is_a_clear_error(folder):
    with pytest.raises(ConfigError, match="no run yet"):
        RunFolder.find()
    with pytest.raises(ConfigError, match="'absent' is neither"):
        RunFolder.find("absent")


def test_a_folder_that_cannot_hold_a_new_run_is_refused(folder, journal):
    with pytest.raises(ConfigError, match="already holds a run"):
        RunFolder.create("second", folder.path)
    with pytest.raises(RunError, match="Cannot make"):
        RunFolder.create("second", folder.journal / "below-a-file")


def test_a_run_has_one_dispatcher(folder):
    assert not folder.is_live()
    with folder.locked():
        assert folder.is_live()
        with pytest.raises(RunError, match=f"in process {os.getpid()}"), folder.locked():
            pass
        assert folder.is_live()
    assert not folder.is_live()


def test_a_log_tail_prefers_errors_and_reads_as_on_a_terminal(folder):
    assert folder.log_tail(0) == ""
    folder.trial(0).mkdir(parents=True)
    folder.stream(0, "stdout").write_bytes(b"old\n" * 10_000 + b"bad \xff\r\n10%\r100%\n")
    assert folder.log_tail(0, lines=2) == "bad \ufffd\n100%"
    folder.stream(0, "stderr").write_text("boom\n")
    assert folder.log_tail(0) == "boom"
