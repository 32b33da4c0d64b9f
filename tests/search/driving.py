"""Plays the engine's part."""

import json

from remotetrial.config.algorithms import Algorithm
from remotetrial.config.settings import SearchSettings
from remotetrial.model.space import Points, Product
from remotetrial.search import Explorer, Past, Point


def explorer(space, sampler="grid", *, compat=False, label="run", notices=None, **settings):
    """`sampler` and `pruner` are a name, or a mapping as in a config."""
    if "pruner" in settings:
        settings["pruner"] = _algorithm(settings["pruner"])
    settings = SearchSettings(
        space=space if isinstance(space, Points) else Product(space),
        sampler=_algorithm(sampler),
        **{"goal": "minimize", **settings},
    )
    notify = ([] if notices is None else notices).append
    return Explorer(settings, compat=compat, label=label, notify=notify)


def _algorithm(spec):
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    return Algorithm(options.pop("name"), options.pop("seed", None), options)


def at_hand(search, limit=10_000):
    """The parameters of the points that come without waiting."""
    drawn = []
    while len(drawn) < limit and isinstance(point := search.draw_now(), Point):
        drawn.append(point.parameters)
    return drawn


async def run(search, objective, limit):
    """Runs one trial at a time, and returns what a journal would hold."""
    past = []
    while len(past) < limit and isinstance(point := await search.draw(), Point):
        value = objective(point.parameters)
        search.finish(point.index, "succeeded", value)
        past.append(journaled(point, "succeeded", value))
    return past


def journaled(point, state, value=None, reports=()):
    parameters, memo = json.loads(json.dumps([point.parameters, point.memo]))
    return Past(Point(point.index, parameters, memo), state, value, tuple(reports))


def parameters_of(past):
    return [each.point.parameters for each in past]


def texts(points):
    return [json.dumps(point, sort_keys=True) for point in points]
