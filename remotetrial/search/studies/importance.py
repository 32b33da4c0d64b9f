"""Which parameters matter, by Optuna's PED-ANOVA, which needs no package beyond Optuna's own."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from ...model.ranking import Goal
from ..silence import Silence

_MOST_CHOICES = 8  # a parameter with more numbers than this is taken as a range
_LEAST_GOOD = 5  # points in the top group, as Optuna advises


def importances(
    points: Sequence[tuple[Mapping[str, float | str], float]], goal: Goal, logs: Collection[str]
) -> dict[str, float]:
    """Shares that add up to 1, largest first. `logs` names the parameters on a log scale."""
    seen = defaultdict[str, dict[float | str, None]](dict)
    for parameters, _ in points:
        for name, value in parameters.items():
            seen[name][value] = None
    kinds = {name: _kind(list(each), name in logs) for name, each in seen.items() if len(each) > 1}
    with contextlib.closing(Silence()) as silence, silence.held():
        study = optuna.create_study(direction=goal)
        for parameters, result in points:
            own = {name: kinds[name] for name in parameters if name in kinds}
            params = {name: parameters[name] for name in own}
            study.add_trial(optuna.create_trial(params=params, distributions=own, value=result))
        top = max(0.1, min(0.5, _LEAST_GOOD / len(points)))
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=top)
        found = optuna.importance.get_param_importances(study, evaluator=evaluator, normalize=False)
    total = sum(found.values())
    return {name: float(each / total) for name, each in found.items()} if total > 1e-12 else {}


def _kind(values: list[float | str], log: bool) -> BaseDistribution:
    numbers = [each for each in values if not isinstance(each, str)]
    if len(numbers) < len(values) or len(numbers) <= _MOST_CHOICES:
        return CategoricalDistribution(values)
    return FloatDistribution(min(numbers), max(numbers), log=log and min(numbers) > 0)
