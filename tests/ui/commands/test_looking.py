"""`check`, `status`, `ls`, `logs` and `report`."""

import json
import shutil

from tests.ui.samples import HOSTILE, is_inert


def test_check_prints_no_secret_and_what_it_prints_reads_back(project):
    machine = {"host": "127.0.0.1:1", "password": "hunter2"}
    project.config("true {{x}}", space={"x": [1, HOSTILE]}, machines=[machine])
    printed = project.call("check", "config.yml", "--set", "retries=2").stdout
    assert "hunter2" not in printed
    assert is_inert(printed)
    project.write("again.yml", printed)
    keys = json.loads(project.call("check", "again.yml", "--json").stdout)
    assert (keys["retries"], keys["space"]) == (2, {"x": [1, HOSTILE]})
    assert keys["machines"][0]["password"].startswith("${")


def test_status_by_id_by_folder_and_by_default(ended):
    status = ended.status()
    assert (status["state"], status["best"]["number"], status["waiting"]) == ("finished", 1, [])
    assert (status["counts"]["succeeded"], status["counts"]["failed"]) == (4, 1)
    said = ended.call("status").stdout
    assert said == ended.call("status", status["id"][:3]).stdout
    assert "finished. 4 succeeded, 1 failed." in said.splitlines()[0]
    assert is_inert(said)


def test_ls_has_one_line_for_a_run_whatever_its_name(ended):
    _, line = ended.call("ls").stdout.splitlines()
    assert line.startswith(ended.status()["id"])
    assert "4 succeeded, 1 failed" in line
    assert is_inert(line)


def test_ls_goes_on_past_a_broken_run(project, ended):
    runs = project.home / ".remotetrial/runs"
    assert "No runs yet" in project.call("ls").stdout
    shutil.copytree(ended.run_dir, runs / "good")
    (runs / "broken").mkdir()
    (runs / "broken/journal.sqlite").write_text("not a database, though it is named like one")
    said = project.call("ls").stdout
    assert "unreadable" in said
    assert "finished" in said


def test_logs_keep_their_streams_and_their_bytes(ended):
    assert ended.call("logs", "best").stdout == "out -0.5\n"
    done = ended.call("logs", ended.run_dir, 4)
    assert (done.stdout, done.stderr) == ("out -3.5\n", HOSTILE.replace("\n", " ") + "\n")


def test_logs_of_a_rank_that_there_is_not(ended):
    assert "no log of rank 3" in ended.call("logs", 0, "--rank", 3, expect=2).stderr


def test_report_writes_one_file_in_which_markup_is_text(ended, tmp_path):
    ended.call("report", "-o", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert ended.status()["id"] in page
    assert "<script>b</script>" not in page


def test_a_report_that_cannot_be_written_names_the_path(ended, tmp_path):
    (tmp_path / "file").touch()
    done = ended.call("report", "-o", tmp_path / "file/run.html", expect=None)
    assert done.returncode
    assert str(tmp_path / "file") in done.stderr
