"""Puts a pruner, and what it knows, into the form in which a machine can apply it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..model.ranking import Goal, sign_of
from ..runner.protocol import PruneRule

_MOST_STEPS = 5000
_MOST_LOSSES = 33  # of one step. A longer list is thinned evenly.


def prune_rule(
    kind: Literal["percentile", "threshold", "medianstop"],
    options: Mapping[str, Any],
    goal: Goal | None,
    losses: Mapping[int, Sequence[float]],
    finished: int,
    *,
    spares_step_0: bool,
) -> PruneRule:
    """`options` have Optuna's names and defaults. `losses` are sorted, by step."""
    steps = sorted(losses)[:_MOST_STEPS]
    return {
        "op": "rule",
        "group": 0,
        "kind": kind,
        "sign": sign_of(goal),
        "spares_step_0": spares_step_0,
        "warmup": options.get("n_warmup_steps", 0),
        "interval": options.get("interval_steps", 1),
        "startup": options.get("n_startup_trials", 5),
        "least": options.get("n_min_trials", 1),
        "percentile": options.get("percentile", 50.0),
        "lower": options.get("lower"),
        "upper": options.get("upper"),
        "finished": finished,
        "known": [(step, len(losses[step]), _thinned(losses[step])) for step in steps],
    }


def _thinned(losses: Sequence[float]) -> list[float]:
    if len(losses) <= _MOST_LOSSES:
        return list(losses)
    stride = (len(losses) - 1) / (_MOST_LOSSES - 1)
    return [losses[round(at * stride)] for at in range(_MOST_LOSSES)]
