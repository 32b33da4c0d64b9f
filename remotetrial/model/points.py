"""A search's points, from its trials: means, their order, their noise and the Pareto front."""

from __future__ import annotations

import itertools
import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import attrs

from .ranking import Goal, Scored, is_number, is_scored, sign_of

# Student's t that is exceeded in 5% of cases, either way, for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
_FATES = {
    "failed": "failed",
    "pruned": "pruned",
    "cancelled": "cancelled",
    "succeeded": "giving no value",
}


class Member(Scored, Protocol):
    """One trial of a point."""

    @property
    def point(self) -> int | None: ...
    @property
    def parameters(self) -> Mapping[str, Any]: ...
    @property
    def metrics(self) -> Mapping[str, Any] | None: ...


T = TypeVar("T", bound=Member)


@attrs.frozen
class Criteria:
    """How a search's points are judged. `goal` is for a trial's value, the first objective."""

    goal: Goal | None = None
    objectives: tuple[tuple[str, Goal], ...] = ()  # none, or two and more
    repeat: Mapping[str, Sequence[Any]] = attrs.field(factory=dict)
    target: float | None = None

    @classmethod
    def of(cls, goal: Goal | Mapping[str, Goal] | None, repeat: Any, target: Any) -> Criteria:
        """From the config's keys of these names."""
        if isinstance(goal, Mapping):
            return cls(next(iter(goal.values())), tuple(goal.items()), repeat or {}, target)
        return cls(goal, (), repeat or {}, target)

    @property
    def repeats(self) -> int:
        return math.prod(map(len, self.repeat.values()))

    def combinations(self) -> list[dict[str, Any]]:
        """What each repeat adds to a point's parameters."""
        products = itertools.product(*self.repeat.values())
        return [dict(zip(self.repeat, each, strict=True)) for each in products]

    def own(self, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
        """A trial's parameters, less those that are repeated: its point's."""
        if not self.repeat:
            return parameters
        return {name: value for name, value in parameters.items() if name not in self.repeat}

    def which_repeat(self, parameters: Mapping[str, Any]) -> str:
        """The same for the trials of different points that have the same repeated values."""
        values = {name: parameters[name] for name in self.repeat if name in parameters}
        return json.dumps(values, sort_keys=True)

    def others(self, metrics: Mapping[str, Any] | None) -> tuple[float, ...] | None:
        """The numbers of the objectives after the first. None if one is missing."""
        found = [metric_in(metrics, name) for name, _ in self.objectives[1:]]
        numbers = tuple(each for each in found if each is not None)
        return numbers if len(numbers) == len(found) else None

    def ties(self, metrics: Mapping[str, Any] | None) -> tuple[float, ...]:
        if (others := self.others(metrics)) is None:
            return (math.inf,)
        return tuple(sign_of(g) * n for (_, g), n in zip(self.objectives[1:], others, strict=True))

    def is_met_by(self, point: Standing[Any] | None) -> bool:
        """Whether that point reaches `target`."""
        if self.target is None or point is None or point.lacking:
            return False
        return sign_of(self.goal) * (point.value - self.target) <= 0


def metric_in(metrics: Mapping[str, Any] | None, name: str) -> float | None:
    """A finite number. Case is ignored where that leaves one name, as it is for `metric`."""
    metrics = metrics or {}
    names = [name] if name in metrics else [n for n in metrics if n.casefold() == name.casefold()]
    return metrics[names[0]] if len(names) == 1 and is_number(metrics[names[0]]) else None


@attrs.frozen(eq=False)
class Standing(Generic[T]):
    """A point that has a value. Without `repeat` it is one trial."""

    trials: Sequence[T]  # in any state, by number
    median: T  # of two in the middle, the worse
    parameters: Mapping[str, Any]
    value: float
    std: float | None
    metrics: Mapping[str, Any]
    counted: int = 1  # the repeats that gave a value
    lacking: int = 0  # and those that did not, or have not yet
    ties: tuple[float, ...] = ()  # the other objectives as losses, which decide a tie

    def order(self, goal: Goal | None) -> tuple[float, ...]:
        """Lower is better. The mean of the repeats that survived would flatter a point."""
        return self.lacking, sign_of(goal) * self.value, *self.ties

    def shortfall(self) -> str | None:
        """What became of the repeats that its mean lacks."""
        if not self.lacking:
            return None
        ended = [each for each in self.trials if each.state in _FATES and not is_scored(each)]
        numbers = defaultdict(list)
        for each in ended:
            numbers[_FATES[each.state]].append(str(each.number))
        parts = [
            f"{len(some)} {fate} (trial{'s' * (len(some) > 1)} {', '.join(some[:5])}"
            f"{', ...' * (len(some) > 5)})"
            for fate, some in numbers.items()
        ]
        if unfinished := self.lacking - len(ended):
            parts.append(f"{unfinished} not finished")
        return (
            f"its mean is of {self.counted} of {self.counted + self.lacking} repeats, with "
            f"{' and '.join(parts)}. It ranks after the points that lack fewer."
        )


def mean(numbers: Sequence[float]) -> float:
    """Exact, so that it does not depend on the order in which repeats ended."""
    return float(statistics.mean(numbers))


def standing(trials: Iterable[T], criteria: Criteria) -> Standing[T] | None:
    """Of one point's trials. None if none of them gave a value."""
    members = sorted(trials, key=lambda each: each.number)
    sign = sign_of(criteria.goal)
    scored = sorted(filter(is_scored, members), key=lambda each: sign * each.value)
    if not scored:
        return None
    median = scored[len(scored) // 2]
    if not criteria.repeat:
        metrics, ties = median.metrics or {}, criteria.ties(median.metrics)
        return Standing(members, median, median.parameters, median.value, None, metrics, ties=ties)
    values = [each.value for each in scored]
    means = _mean_metrics([each.metrics or {} for each in scored])
    # A trial from before `repeat` was added has none of its values, and counts as one more.
    earlier = sum(not criteria.repeat.keys() <= each.parameters.keys() for each in members)
    return Standing(
        trials=members,
        median=median,
        parameters=criteria.own(median.parameters),
        value=mean(values),
        std=statistics.stdev(values) if values[1:] else None,
        metrics=means,
        ties=criteria.ties(means),
        counted=len(scored),
        lacking=max(criteria.repeats + earlier, len(members)) - len(scored),
    )


def _mean_metrics(reported: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Only what every repeat reported: numbers by their mean, and other values if they agree."""
    means = {}
    for name in reported[0]:
        values = [each.get(name) for each in reported]
        if all(value == values[0] for value in values):
            means[name] = values[0]
        elif all(map(is_number, values)):
            means[name] = mean([value for value in values if value is not None])
    return means


def standings(trials: Iterable[T], criteria: Criteria) -> list[Standing[T]]:
    """The points of one search, best first. With no goal, and in a tie, the earlier is first."""
    members: Iterable[list[T]] = ([each] for each in trials)
    if criteria.repeat:
        by_point = defaultdict(list)
        for each in trials:
            by_point[each.point].append(each)
        members = by_point.values()
    points = [found for each in members if (found := standing(each, criteria))]
    if criteria.goal:
        points.sort(key=lambda point: (point.order(criteria.goal), point.trials[0].number))
    return points


def pareto_front(points: Iterable[Standing[T]], criteria: Criteria) -> set[Standing[T]]:
    """Of the points that have all their repeats and all objectives, those that none beats."""
    signs = [sign_of(goal) for _, goal in criteria.objectives]
    losses = {
        point: tuple(sign * n for sign, n in zip(signs, (point.value, *others), strict=True))
        for point in (points if signs else ())
        if not point.lacking and (others := criteria.others(point.metrics)) is not None
    }
    front = set(undominated(losses.values()))
    return {point for point, loss in losses.items() if loss in front}


def undominated(losses: Iterable[tuple[float, ...]]) -> list[tuple[float, ...]]:
    """Each once, in rising order. Lower is better in every position."""
    front: list[tuple[float, ...]] = []
    for loss in sorted(set(losses)):  # so that only an earlier one can beat it
        rivals = front[-1:] if len(loss) == 2 else reversed(front)
        if not any(all(a <= b for a, b in zip(rival, loss, strict=True)) for rival in rivals):
            front.append(loss)
    return front


def is_within_noise(points: Sequence[Standing[Any]]) -> bool:
    """Whether Welch's t-test, at 5%, cannot tell the means of the first two apart."""
    if len(points) < 2 or points[0].lacking != points[1].lacking:
        return False
    first, second = points[:2]
    if first.std is None or second.std is None:
        return False
    errors = [first.std / math.sqrt(first.counted), second.std / math.sqrt(second.counted)]
    if not (error := math.hypot(*errors)):
        return first.value == second.value
    shares = zip(errors, (first, second), strict=True)
    freedom = int(1e-9 + 1 / sum((e / error) ** 4 / (p.counted - 1) for e, p in shares))
    critical = _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.6 / freedom
    return abs(first.value - second.value) <= critical * error


def unranked(trials: Iterable[T], points: Iterable[Standing[T]]) -> Counter[str]:
    """By state, the trials that belong to none of these points."""
    ranked = {each.number for point in points for each in point.trials}
    return Counter(each.state for each in trials if each.number not in ranked)
