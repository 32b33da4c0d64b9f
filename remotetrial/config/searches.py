"""Puts the search keys together: chooses the default sampler, and checks that they agree."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import attrs

from ..model.space import FloatRange, Normal, Points, Product
from .algorithms import BLIND_SAMPLERS, FINITE_SAMPLERS, Algorithm
from .nodes import Node, listed
from .settings import SEARCH, SearchSettings
from .spaces import count_listed, leaves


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
    search = SearchSettings(**keys)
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
