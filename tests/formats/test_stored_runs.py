"""Run folders as each format's release wrote them, with their `export`. They are never edited."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

import remotetrial as rt
from remotetrial.record.schema import CREATE, FORMAT

HERE = Path(__file__).parent
every_format = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def restore(project, version, name):
    shutil.copytree(HERE / f"{version}/{name}", project.run_dir)
    return json.loads((HERE / f"{version}/{name}.json").read_text())


@every_format
@pytest.mark.parametrize("name", ["sweep", "pool"])
def test_every_field_is_still_exported(project, version, name):
    stored = restore(project, version, name)
    for then, now in zip(stored, project.export(), strict=True):
        assert {field: now[field] for field in then} == then


def test_the_first_releases_csv_columns_keep_their_places(project):
    restore(project, 1, "sweep")
    assert project.call("export", project.run_dir, "--format", "csv").stdout.startswith(
        "id,number,state,value,machine,gpus,gpu_model,peak_gpu_memory_mib,started,ended,"
        "exit_code,attempts,reason,parameters.x,parameters.label,metrics.score,metrics.loss,"
    )


@pytest.mark.parametrize("name", ["sweep", "pool", "promoted"])
def test_the_latest_format_is_the_one_that_is_written_today(project, name):
    restore(project, FORMAT, name)
    tables = "SELECT sql FROM sqlite_master ORDER BY name"
    with (
        contextlib.closing(sqlite3.connect(project.run_dir / "journal.sqlite")) as stored,
        contextlib.closing(sqlite3.connect(":memory:")) as new,
    ):
        new.executescript(CREATE)
        assert stored.execute(tables).fetchall() == new.execute(tables).fetchall()


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_a_promotion_keeps_its_parent_and_what_it_ran(project, version):
    restore(project, version, "promoted")
    assert [row["parent"] for row in project.export()] == [None, None, 0]
    best = json.loads(project.call("results", project.run_dir, "--json").stdout)[0]
    assert (best["trials"], best["value"]) == ([2], 22)
    assert "sh train.sh 2 2" in project.call("show", project.run_dir, "2").stdout


@every_format
def test_a_stopped_sweep_can_be_looked_at(project, version):
    restore(project, version, "sweep")
    status = project.status()
    assert (status["state"], status["best"]["value"]) == ("stopped", 31)
    assert project.call("logs", project.run_dir, "1").stderr == "x=2 diverges\n"
    project.call("report", project.run_dir, "-o", "page.html")
    assert "x=2 diverges" in (project.code / "page.html").read_text()


@every_format
def test_it_resumes_on_its_own_copy_of_the_code(project, version):
    restore(project, version, "sweep")
    project.call("resume", project.run_dir, expect=3)
    assert [row["value"] for row in project.export()] == [11, None, 31, 41, 51]
    assert (project.run_dir / "trials/4/artifacts/model.txt").read_text() == "weights 5\n"


@every_format
def test_what_a_function_returned_still_loads(project, version):
    restore(project, version, "pool")
    values = [result.value for result in rt.load(project.run_dir).trials]
    assert values == [{"text": "kept", "sizes": [1, 2]}, 4]


@every_format
def test_its_values_can_be_read_in_another_way(project, version):
    restore(project, version, "sweep")
    project.call("resume", project.run_dir, "--set", "metric=loss", expect=3)
    assert [row["value"] for row in project.export()] == [0.5, None, 0.5, 0.5, 0.5]


@every_format
def test_a_new_pattern_keeps_what_the_script_reported_itself(project, version):
    restore(project, version, "sweep")
    project.call("resume", project.run_dir, "--set", "metric_pattern=no={{no}}", expect=3)
    assert [row["value"] for row in project.export()] == [11, None, 31, 41, 51]


@every_format
def test_looking_at_it_changes_nothing(project, version):
    restore(project, version, "sweep")
    before = (project.run_dir / "journal.sqlite").read_bytes()
    assert project.status() and project.export()
    assert (project.run_dir / "journal.sqlite").read_bytes() == before


@pytest.mark.parametrize("command", ["status", "export", "resume"])
def test_a_newer_format_is_refused_and_left_as_it_was(project, command):
    restore(project, FORMAT, "sweep")
    journal = project.run_dir / "journal.sqlite"
    with contextlib.closing(sqlite3.connect(journal)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = journal.read_bytes()
    assert "newer remotetrial" in project.call(command, project.run_dir, expect=1).stderr
    assert journal.read_bytes() == before
