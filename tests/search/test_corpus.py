"""The searches of real NNI experiments, from the file to their points."""

import contextlib

import attrs
import pytest

from remotetrial.config import read_config
from remotetrial.config.algorithms import Algorithm
from remotetrial.errors import ConfigError
from remotetrial.model.space import Product
from remotetrial.search import Explorer
from tests.search.driving import parameters_of, run, texts
from tests.support.needs import outside_data

CORPUS = outside_data("nni")
TRIALS = 13  # past TPE's start-up


@pytest.fixture(scope="module")
def searches():
    found = {}
    for file in sorted(CORPUS.rglob("*.y*ml")):
        with contextlib.suppress(ConfigError):
            found[file] = read_config(file).search
    assert len(found) > 20
    return found


@pytest.mark.parametrize("name", ["grid", "random", "tpe"])
async def test_every_space_gives_whole_and_distinct_points(searches, name):
    for file, settings in searches.items():
        settings = attrs.evolve(settings, sampler=Algorithm(name, 0), goal="maximize", pruner=None)
        search = Explorer(settings, compat=True, label="run", notify=pytest.fail)
        async with contextlib.aclosing(search):
            points = parameters_of(await run(search, lambda point: len(str(point)), TRIALS))
        assert len(set(texts(points))) == min(TRIALS, search.size or TRIALS), file
        if isinstance(settings.space, Product):
            assert all(point.keys() == settings.space.dimensions.keys() for point in points), file
