"""`warm_start`: the trials of other runs, and what a search makes of them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from ..config.settings import SearchSettings
from ..errors import ConfigError
from ..model.points import metric_in
from ..model.ranking import is_scored
from ..model.space import Points
from ..model.wording import count_text
from ..record import Reader
from ..record.finding import find_runs
from ..record.meta import Lesson
from .budgeted import BUDGET
from .layout import Layout
from .parts import Past, Point, loss
from .repeats import outcome_of


def read_lessons(settings: SearchSettings) -> list[Lesson]:
    """The runs' trials that succeeded with a value, in terms of this search's objectives."""
    try:
        folders = find_runs(settings.warm_start) if settings.warm_start else []
    except ConfigError as error:
        raise ConfigError(f"`warm_start`: {error}") from None
    lessons: list[Lesson] = []
    for folder in folders:
        with Reader(folder) as reader:
            lessons += _lessons_of(reader, settings)
    return lessons


def _lessons_of(reader: Reader, settings: SearchSettings) -> Iterator[Lesson]:
    run, (group, goal), ours = reader.meta.id, reader.contest(), settings.counted_metric
    search = None if group is None else reader.groups()[group]["search"]
    theirs = search and search["metric"]
    rows = list(filter(is_scored, reader.trials(group)))
    has_ours = ours and any(metric_in(row.metrics, ours) is not None for row in rows)
    if ours and not has_ours and rows and (theirs or rows[0].metrics):
        raise ConfigError(
            f"`warm_start`: the trials of run {run} reported no `{ours}`. Leave that run out."
        )
    if not ours and theirs not in (None, "default") and any(len(r.metrics or ()) > 1 for r in rows):
        raise ConfigError(
            f"`warm_start`: run {run} counted `{theirs}`, one of several numbers. Say which this "
            "search counts, with `metric`."
        )
    is_same = not (ours and has_ours) or all(metric_in(r.metrics, ours) == r.value for r in rows)
    if is_same and goal and settings.direction not in (None, goal):
        raise ConfigError(
            f"`warm_start`: run {run} was to {goal} its value, and this search is to "
            f"{settings.direction} it. Correct `goal`, or leave that run out."
        )
    budgets = [row.parameters.get(BUDGET) for row in rows]
    most = max((each for each in budgets if isinstance(each, int)), default=None)
    for row, budget in zip(rows, budgets, strict=True):
        value = metric_in(row.metrics, ours) if ours and not is_same else row.value
        others = settings.criteria.others(row.metrics)
        if value is not None and others is not None and most in (None, budget):
            yield Lesson(
                run=run, trial=row.number, parameters=row.parameters, values=[value, *others]
            )


def identity(parameters: Mapping[str, Any]) -> str:
    """The same for equal points. Two configs may well spell one number as 1 and as 1.0."""
    plain = json.loads(json.dumps(parameters), parse_float=_plain_number)
    return json.dumps(plain, sort_keys=True)


def _plain_number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


@attrs.frozen
class _Known:
    past: Past  # its index is its place among the known points
    first: Lesson
    is_finished: bool  # it has every repeat that this search would run


class WarmStart:
    """The other runs' trials as points of this search. Their indices come before its own."""

    def __init__(self, lessons: Sequence[Lesson], settings: SearchSettings) -> None:
        criteria, self._settings = settings.criteria, settings
        by_point = defaultdict(list)
        for lesson in lessons:
            by_point[identity(criteria.own(lesson["parameters"]))].append(lesson)
        wanted = set(map(identity, criteria.combinations()))
        self._known: dict[str, _Known] = {}
        for index, (text, some) in enumerate(by_point.items()):
            point = Point(index, criteria.own(some[0]["parameters"]))
            given = [each["parameters"] for each in some]
            had = {identity({n: p[n] for n in criteria.repeat if n in p}) for p in given}
            values = [each["values"] for each in some]
            past = outcome_of(point, [Past(point, "succeeded", v[0], (), v[1:]) for v in values])
            self._known[text] = _Known(past, some[0], wanted <= had)
        self.indices = len(lessons)  # enough however `repeat` may group them after a resume

    def result_of(self, parameters: Mapping[str, Any]) -> Past | None:
        """If that point is finished, and so is not to run again."""
        known = self._known.get(identity(parameters)) if self._known else None
        return known.past if known and known.is_finished else None

    def count_finished(self, points: Iterable[Mapping[str, Any]]) -> int:
        return len({identity(each) for each in points if self.result_of(each)})

    def teachable(self, layout: Layout) -> list[Past]:
        """Those that have a value of this space for each parameter that varies in it."""
        points = (each.past for each in self._known.values())
        return [each for each in points if layout.can_locate(each.point.parameters)]

    def finished(self) -> list[Mapping[str, Any]]:
        """The points of this space that are not to run again."""
        space = self._settings.space
        if not self._known:
            return []
        if isinstance(space, Points):
            return [each for each in space.points if self.result_of(each)]
        layout = Layout(space)
        points = (each.past.point.parameters for each in self._known.values() if each.is_finished)
        return list(filter(layout.holds, points))

    def best(self) -> tuple[Lesson, float] | None:
        """The best finished point of this space: one of its trials, and its mean."""
        goal, known = self._settings.direction, self._known
        points = [known[identity(each)] for each in self.finished()] if goal else []
        best = min(points, key=lambda each: loss(each.past.value, goal), default=None)
        return None if best is None or best.past.value is None else (best.first, best.past.value)

    def describe(self) -> str:
        space, finished = self._settings.space, len(self.finished())
        text = f"`warm_start` found {count_text(len(self._known), 'point')}: "
        if self._settings.uses_results and not isinstance(space, Points):
            taught = len(self.teachable(Layout(space)))
            text += f"the sampler learns from the {taught} within this space, and "
        return text + f"{finished} will not run again."
