"""Puts the search keys together: chooses the default sampler, and checks that they agree."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import attrs

from ..model.space import FloatRange, Normal, Points, Product
from .algorithms import BLIND_SAMPLERS, BUDGET_SAMPLERS, FINITE_SAMPLERS, MULTI_SAMPLERS, Algorithm
from .nodes import Node, listed, quoted
from .settings import SEARCH, SearchSettings
from .spaces import count_listed, fixed_value, leaves, without


def search_settings(
    root: Node,
    nodes: Mapping[str, Node],
    values: Mapping[str, Any],
    unread: Collection[str],
    *,
    nni: bool = False,
) -> SearchSettings:
    """No complaint is made that rests on an `unread` key, which has had its own."""
    keys = SEARCH.pick(values)
    sampler = keys.pop("search", Algorithm(""))
    chosen = sampler.name
    search = _with_repeats(_with_objectives(SearchSettings(**keys), nodes), nodes)
    name = chosen or _default_sampler(search)
    search = attrs.evolve(search, sampler=attrs.evolve(sampler, name=name))
    place = nodes.get("search") or nodes.get("space") or root
    subject = f"the `{name}` search" + ("" if chosen else ", the default for this space,")
    settled = "search" not in unread and (chosen or not {"space", "trials"} & {*unread})

    if nni and not chosen:
        subject = f"no `tuner` is set, and {subject}"
    if isinstance(search.space, Points) and name != "grid":
        place.note(f"the `{name}` search has no effect: listed points all run, in order.")
        search, name = attrs.evolve(search, sampler=Algorithm("grid")), "grid"
    elif name == "grid" and search.sampler.seed is not None:
        place.note("`seed` has no effect on the `grid` search, which has one order.")

    if search.goal is None and "goal" not in unread and "search" not in unread:
        fix = "Add `goal: maximize` or `goal: minimize`."
        if settled and name not in BLIND_SAMPLERS:
            place.complain(f"{subject} learns from results, so it needs a `goal`. {fix}")
        elif search.pruner:
            nodes["pruner"].complain(f"a pruner needs a `goal`. {fix}")
        elif values.get("summary") == "best":
            nodes["summary"].complain(f"`summary: best` needs a `goal`. {fix}")
        elif search.target is not None:
            nodes["target"].complain(f"`target` needs a `goal`. {fix}")
    _refuse_misfits(search, nodes, place)
    if name == "pbt" and not (values.get("resumable") or "resume_command" in nodes):
        place.complain("`pbt` continues trials from checkpoints. Set `resumable: true`.")
    if nni or not settled or name == "pbt":
        return search

    if name not in FINITE_SAMPLERS:
        if not {"trials", "duration"} & {*nodes}:
            place.complain(f"{subject} never runs out of points. Set `trials` or `duration`.")
    elif isinstance(search.space, Product) and (endless := _continuous(search.space)):
        place.complain(
            f"{subject} cannot list every value of {listed(endless)}. "
            "Give a list or a `step`, or use `search: random`."
        )
    return search


def _with_objectives(search: SearchSettings, nodes: Mapping[str, Node]) -> SearchSettings:
    """A mapping of one objective is short for `goal` and `metric`."""
    if not isinstance(search.goal, Mapping):
        return search
    first, *others = search.goal
    if search.metric not in (None, first) and not nodes["metric"].source.stored:
        nodes["metric"].complain(
            f"`metric` is {quoted(search.metric)}, but a trial's value is that of the first name "
            f"in `goal`, {quoted(first)}. Leave `metric` out."
        )
    if others:
        return attrs.evolve(search, metric=None)
    return attrs.evolve(search, goal=search.direction, metric=first)


def _with_repeats(search: SearchSettings, nodes: Mapping[str, Node]) -> SearchSettings:
    """`repeat` takes the place of a constant, as it must in a `resume` or a `rerun`."""
    for name in search.repeat or ():
        space = search.space
        points = space.points if isinstance(space, Points) else [space.dimensions]
        if fixed_value(space, name):
            search = attrs.evolve(search, space=without(space, name))
        elif any(name in point for point in points):
            nodes["repeat"].complain(
                f"{quoted(name)} is in both `space` and `repeat`. Take it out of `space`. To use "
                "the trials of a run that had it there, start a new run with `warm_start`."
            )
    return search


def _refuse_misfits(search: SearchSettings, nodes: Mapping[str, Node], place: Node) -> None:
    name = search.sampler.name
    if search.criteria.objectives:
        if name not in MULTI_SAMPLERS:
            place.complain(
                f"the `{name}` search takes one objective, and `goal` has several. Use "
                f"{listed(MULTI_SAMPLERS, 'or')}."
            )
        if search.pruner:
            nodes["pruner"].complain(
                f"the `{search.pruner.name}` pruner judges one objective, and `goal` has several. "
                "Leave `pruner` out, or keep one objective."
            )
    if name in BUDGET_SAMPLERS and search.warm_start:
        nodes["warm_start"].complain(
            f"the `{name}` search compares its own trials at equal budgets, so it cannot use "
            "`warm_start`. Leave it out, or use `tpe` with a `pruner`."
        )
    if name in BUDGET_SAMPLERS and "TRIAL_BUDGET" in (search.repeat or ()):
        nodes["repeat"].complain(f"the `{name}` search sets `TRIAL_BUDGET` itself. Take it out.")


def _default_sampler(search: SearchSettings) -> str:
    if isinstance(search.space, Points):
        return "grid"
    count = count_listed(search.space.dimensions)
    fits = count is not None and count <= (search.trials or count)
    return "grid" if fits else "tpe"


def _continuous(space: Product) -> list[str]:
    return [
        name
        for name, dimension in leaves(space.dimensions)
        if isinstance(dimension, Normal)
        or (isinstance(dimension, FloatRange) and dimension.step is None)
    ]
