"""What the summary, `status` and the page say about a search's best point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..model.points import Criteria, Standing, is_within_noise, pareto_front
from ..model.ranking import sign_of
from ..model.results import Result
from ..model.wording import count_text
from ..record import Reader
from ..record.rows import TrialRow
from .ranking import mean_text, noise_note
from .text import best_lines, numbers_text, parameters_text, value_text

_SEEDS = ("seed", "random_seed", "random_state")


def verdict_lines(reader: Reader, best: Result | None) -> Iterator[str]:
    """The best trial, and what is to be said of it. `best` is the reader's."""
    group, _ = reader.contest()
    criteria = reader.criteria(group)
    needs_points = criteria.repeat or criteria.objectives or criteria.target is not None
    points = reader.points(group) if best and needs_points else []
    if best and criteria.repeat and points:
        yield from _best_point(points[0])
    elif best:
        yield from best_lines(best)
    if points and criteria.objectives:
        front = count_text(len(pareto_front(points, criteria)), "point")
        first = criteria.objectives[0][0]
        yield f"That is by {first}. The Pareto front has {front}, which `results` marks."
    value = points[0].value if points else best.value if best else None
    yield from remarks(reader, group, criteria, points, value)


def _best_point(point: Standing[TrialRow]) -> Iterator[str]:
    median, numbers = point.median, numbers_text([row.number for row in point.trials])
    yield f"Best: mean {mean_text(point)}, of trials {numbers}"
    if point.parameters:
        yield f"  {parameters_text(point.parameters)}"
    yield f"  Its median is trial {median.number}, value {value_text(median.value)}"
    for text in filter(None, [point.shortfall(), *median.warning_texts]):
        yield f"  Warning: {text}"


def remarks(
    reader: Reader,
    group: int | None,
    criteria: Criteria,
    points: Sequence[Standing[TrialRow]],
    best: float | None,
) -> Iterator[str]:
    """Sentences that qualify the `best` value."""
    if group is None or not criteria.goal:
        return
    if is_within_noise(points):
        yield noise_note(points)
    if count := sum(any(row.state == "failed" for row in each.trials) for each in points):
        yield (
            f"Points with a failed repeat rank after the others, whatever their mean: {count} here."
        )
    sign = sign_of(criteria.goal)
    for each in points[1:]:
        if sign * each.value < sign * points[0].value and len(each.trials) < criteria.repeats:
            yield (
                f"{parameters_text(each.parameters)} has a better mean, but not all its repeats "
                "have run. `resume` runs them, if `duration` allows."
            )
            break
    if points and criteria.is_met_by(points[0]):
        yield f"The `target` of {value_text(criteria.target)} was reached, so no more trials start."
    keys = reader.groups()[group].get("config", {})
    if lessons := reader.meta.lessons(group):
        from ..config import restore_config  # `status` is quicker without these two
        from ..search import WarmStart

        search = restore_config({k: v for k, v in keys.items() if k != "command"}).search
        found = WarmStart(lessons, search).best()
        if found and (best is None or sign_of(criteria.goal) * (found[1] - best) < 0):
            run = found[0]["run"]
            yield (
                f"Run {run}, of `warm_start`, has a better point, with {value_text(found[1])}. "
                f"See its trial {found[0]['trial']}: remotetrial show {run} {found[0]['trial']}"
            )
    space = keys["space"] if best is not None and isinstance(keys.get("space"), dict) else {}
    for name in _SEEDS if len(space) > 1 else ():
        if isinstance(space.get(name), list) and len(space[name]) > 1:
            yield f"The best may be a lucky `{name}`. To rank by the mean, move that to `repeat`."
