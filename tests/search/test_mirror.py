import math
import shutil
import sqlite3
import traceback
from contextlib import closing

import optuna
import pytest

from remotetrial.errors import ConfigError
from remotetrial.model.space import (
    Branch,
    Choice,
    Constant,
    FloatRange,
    IntRange,
    Nested,
    Normal,
    Points,
    RoundedRange,
)
from remotetrial.search.studies.writer import _cause
from tests.search.driving import journaled, parameters_of, run
from tests.support.waiting import eventually

FIVE = {"n": IntRange(0, 4)}


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("optuna") / "empty.db"
    optuna.storages.RDBStorage(f"sqlite:///{path}").engine.dispose()
    return path


@pytest.fixture
def url(empty_database, tmp_path):
    """Creating the tables is the slow part, so most tests start from a copy."""
    return f"sqlite:///{shutil.copy(empty_database, tmp_path / 'study.db')}"


def stored(url):
    return optuna.load_study(study_name=None, storage=url).trials


def states(url):
    return [(trial.user_attrs["index"], trial.state.name) for trial in stored(url)]


async def test_a_reader_sees_parameters_reports_and_states(explore, tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_URL", url := f"sqlite:///{tmp_path}/new.db")
    search = explore(FIVE, storage="${STUDY_URL}", name="mnist", label="x1", goal="maximize")
    for _ in range(5):
        search.draw_now()
    assert not await search.should_prune(0, 3, 0.5)
    await search.check()
    await eventually(lambda: len(stored(url)) == 5)
    assert [trial.state.name for trial in stored(url)] == ["RUNNING"] * 5
    await search.should_prune(0, 4, 0.7)
    await search.should_prune(0, 10**30, 0.8)
    search.finish(0, "succeeded", 0.9)
    search.finish(1, "pruned", None)
    search.finish(2, "failed", None)
    search.finish(3, "succeeded", math.nan)
    await search.aclose()
    study = optuna.load_study(study_name="mnist-x1", storage=url)
    assert (study.direction.name, study.best_value) == ("MAXIMIZE", 0.9)
    assert [trial.params for trial in study.trials] == [{"n": n} for n in range(5)]
    assert [t.state.name for t in study.trials] == ["COMPLETE", "PRUNED", "FAIL", "FAIL", "FAIL"]
    assert study.trials[0].intermediate_values == {3: 0.5, 4: 0.7}
    assert study.trials[4].user_attrs["state"] == "cancelled"


@pytest.mark.parametrize("sampler", ["random", "tpe", "hyperband"])
async def test_the_mirror_holds_values_and_not_coordinates(explore, url, sampler):
    space = {
        "lr": FloatRange(1e-5, 1e-1, log=True),
        "q": RoundedRange(2, 10, 5),
        "noise": Normal(0, 1),
        "act": Choice(("relu", None)),
        "odd": Choice((1, True, [2])),
        "fixed": Constant(3),
        "layer": Nested((Branch("conv", {"size": IntRange(1, 5, 2)}),)),
    }
    search = explore(space, sampler, storage=url)
    points = parameters_of(await run(search, lambda point: point["lr"], 12))
    await search.aclose()
    for point in points:
        point["odd"] = str(point["odd"]).lower()
        point["layer"], point["layer.conv.size"] = "conv", point["layer"]["size"]
    assert [trial.params for trial in stored(url)] == points


async def test_listed_points_are_mirrored(explore, url):
    points = ({"a": 1, "b": "x"}, {"a": 2.5}, {"b": None, "c": 7})
    search = explore(Points(points), storage=url, goal=None)
    await run(search, lambda _: 1.0, 9)
    await search.aclose()
    assert [trial.params for trial in stored(url)] == list(points)


async def test_a_resume_completes_the_study_and_doubles_nothing(explore, url, tmp_path):
    first = explore(FIVE, storage=url)
    points = [first.draw_now() for _ in range(3)]
    first.finish(0, "succeeded", 1.0)
    first.finish(1, "failed", None)
    await first.check()
    await eventually(lambda: len(stored(url)) == 3)
    killed = f"sqlite:///{shutil.copy(tmp_path / 'study.db', tmp_path / 'killed.db')}"
    points.append(first.draw_now())

    resumed = explore(FIVE, storage=killed)
    endings = [("succeeded", 1.0), ("waiting",), ("succeeded", 2.0, [(0, 5.0)]), ("failed",)]
    resumed.restore(journaled(p, *ending) for p, ending in zip(points, endings, strict=True))
    resumed.finish(1, "succeeded", 3.0)
    await resumed.aclose()
    assert states(killed) == [
        *[(0, "COMPLETE"), (1, "FAIL"), (2, "COMPLETE")],
        *[(1, "COMPLETE"), (3, "FAIL")],
    ]
    assert stored(killed)[2].intermediate_values == {0: 5.0}


async def test_a_storage_that_breaks_is_reported_once_and_caught_up(explore, url, tmp_path):
    notices = []
    search = explore(FIVE, storage=f"{url}?timeout=0", notices=notices)
    await search.check()
    with closing(sqlite3.connect(tmp_path / "study.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        await run(search, lambda _: 1.0, 2)
        await eventually(lambda: notices)
        await run(search, lambda _: 1.0, 3)
    await search.aclose()
    (failure,) = [notice for notice in notices if "cannot be written" in notice]
    assert "database is locked" in failure
    assert states(url) == [(index, "COMPLETE") for index in range(5)]


@pytest.mark.parametrize(
    ("storage", "message"),
    [
        ("sqlite:////no/such/folder/study.db", "unable to open database file"),
        ("nosuchdatabase://me:hunter2@localhost/db", "nosuchdatabase"),
        ("me:hunter2@localhost/db", "Give the URL of a database"),
        ("sqlite://me:x@y:hunter2@localhost/db", "cannot be opened"),
        ("sqlite:///study.db?timeout=hunter2&password=hunter2", "cannot be opened"),
        ("${REMOTETRIAL_NO_SUCH_URL}", "REMOTETRIAL_NO_SUCH_URL is not set"),
    ],
)
async def test_an_unusable_storage_is_refused_without_its_password(explore, storage, message):
    search = explore(FIVE, storage=storage)
    search.draw_now()
    with pytest.raises(ConfigError, match=message) as caught:
        await search.check()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_no_piece_of_a_password_is_left_in_a_drivers_message():
    error = OSError('cannot resolve "ter2@db" for hun!')
    assert _cause(error, "mysql://me:hun%21@ter2@db/x") == 'cannot resolve "***@db" for ***'
