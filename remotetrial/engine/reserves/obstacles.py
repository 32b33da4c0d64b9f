"""What cannot go on without the dispatcher, in words for the user."""

from __future__ import annotations

from collections.abc import Iterator

from ...config.algorithms import BUDGET_SAMPLERS, PORTABLE_PRUNERS
from ..groups import GroupSpec

_STAY = "Keep the dispatcher on a computer that stays on."


def needs_dispatcher(spec: GroupSpec) -> str | None:
    """Why none of a group's trials can start from a reserve."""
    if spec.trial.nodes > 1:
        return "Trials of several machines need the dispatcher to start them"
    if spec.study:
        return "The trials of Optuna's `optimize` ask this program for their parameters"
    return None


def why_it_stalls(spec: GroupSpec) -> str | None:
    """Why machines that are left alone would soon have none of a group's trials, and the fix."""
    if why := needs_dispatcher(spec):
        return f"{why}, so `unattended` does not cover them. {_STAY}"
    if (search := spec.search) is None:
        return None
    name = search.sampler.name
    if name in BUDGET_SAMPLERS:
        return (
            f"The {name} search needs results to choose each trial, so `unattended` starts none of "
            f"its new points. {_STAY} `random` with `pruner: median` goes on without it."
        )
    if search.learns and search.repeat:
        return (
            f"Under `repeat`, the {name} search needs the dispatcher to choose each point, so "
            "`unattended` only finishes the repeats of those that have begun. With `grid` or "
            "`random`, machines start new points too."
        )
    return None


def caveats(spec: GroupSpec) -> Iterator[str]:
    if why := why_it_stalls(spec):
        yield why
    if (search := spec.search) is None or needs_dispatcher(spec):
        return
    name = search.sampler.name
    if search.learns and name != "qmc" and not why:
        yield (
            f"Unattended, the {name} search does not learn: machines run points that were drawn "
            "from the results until you left. Left before its first results, it is random search."
        )
    if search.target is not None:
        yield "Unattended, machines do not look at `target`: they go on until you are back."
    if search.pruner and search.pruner.name not in PORTABLE_PRUNERS:
        yield (
            f"Unattended, the {search.pruner.name} pruner stops no trial. These do: "
            f"{', '.join(PORTABLE_PRUNERS)}."
        )
