"""A `Ranking` as a table, as JSON, and as notes on what to doubt in it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs

from ..model.points import Standing
from ..model.wording import count_text
from ..record.ranking import Ranking
from ..record.rows import warnings_of
from .text import counts_text, numbers_text, stale_text, value_text

_MOST_METRICS = 4
_WIDEST = 28


def _has_several_codes(ranking: Ranking) -> bool:
    """Within one run. Two runs nearly always differ, if only by their config files."""
    pairs = {(each.run, code) for each in ranking.entries for code in each.codes}
    return max(Counter(run for run, _ in pairs).values(), default=0) > 1


def mean_text(point: Standing[Any]) -> str:
    return value_text(point.value) + ("" if point.std is None else f" (std {point.std:.3g})")


def noise_note(points: Sequence[Standing[Any]]) -> str:
    """For points of which `is_within_noise` holds."""
    return (
        f"The best two points are within their noise: {mean_text(points[0])} and "
        f"{mean_text(points[1])}. More repeats may tell them apart."
    )


def notes(ranking: Ranking) -> list[str]:
    """What the order leaves out, or why to doubt it."""
    found = []
    if ranking.entries and not ranking.goal:
        found.append("There is no `goal`, so the points are in the order in which they ran.")
    if ranking.is_within_noise:
        found.append(noise_note([each.point for each in ranking.entries[:2]]))
    if len(ranking.metrics) > 1:
        listed = ", ".join(f"{metric} in {run}" for metric, run in ranking.metrics.items())
        found.append(f"Warning: these values are of different metrics: {listed}.")
    if len({each.repeats for each in ranking.criteria.values()}) > 1:
        found.append(
            "Warning: these runs differ in `repeat`, and fewer repeats give luckier means."
        )
    if len(ranking.objectives) > 1:
        found.append("These runs differ in their objectives, so they have no common front.")
    if _has_several_codes(ranking):
        found.append("They ran different versions of the code. `show` tells how those differ.")
    if total := ranking.left_out.total():
        counts = counts_text(ranking.left_out).replace("succeeded", "with no value")
        found.append(f"Not ranked, {count_text(total, 'trial')}: {counts}.")
    return [*found, *map(stale_text, ranking.interrupted)]


def to_json(ranking: Ranking, most: int | None) -> list[dict[str, Any]]:
    rows, has_codes = [], _has_several_codes(ranking)
    for each in ranking.entries[:most]:
        row = attrs.asdict(each.result, recurse=False)
        if not row["warnings"]:
            del row["warnings"]
        rows.append(row | ({"code": ",".join(each.codes) or None} if has_codes else {}))
    return rows


def ranking_table(ranking: Ranking, most: int) -> list[list[str]]:
    """With its head. A parameter that never varies is left out."""
    shown, every = ranking.entries[:most], [each.point.parameters for each in ranking.entries]
    points = [each.point for each in shown]
    repeats = any(each.repeat for each in ranking.criteria.values())
    columns = {"RANK": [str(n + 1) for n in range(len(shown))]} if ranking.goal else {}
    if len(ranking.criteria) > 1:
        columns["RUN"] = [each.label for each in shown]
    numbers = [_clipped(numbers_text([row.number for row in p.trials])) for p in points]
    columns["TRIALS" if repeats else "TRIAL"] = numbers
    columns["MEAN" if repeats else "VALUE"] = [
        value_text(p.value) + " (warning)" * bool(warnings_of(p)) for p in points
    ]
    if repeats:
        columns["STD"] = ["" if p.std is None else value_text(p.std, 3) for p in points]
        columns["REPEATS"] = [f"{p.counted} of {p.counted + p.lacking}" for p in points]
    if any(each.pareto is not None for each in shown):
        columns["FRONT"] = ["yes" if each.pareto else "" for each in shown]
    if _has_several_codes(ranking):
        columns["CODE"] = [",".join(each.codes) for each in shown]
    cells = [[head, *column] for head, column in columns.items()]
    for name in dict.fromkeys(name for p in points for name in p.parameters):
        if len(every) == 1 or len({json.dumps(each.get(name)) for each in every}) > 1:
            cells.append([name, *(_cell(p.parameters, name) for p in points)])
    aims = {name.casefold() for each in ranking.objectives for name, _ in each[1:]}
    others = [
        name
        for name in dict.fromkeys(name for p in points for name in p.metrics)
        if name.casefold() in aims or any(p.metrics.get(name, p.value) != p.value for p in points)
    ]
    others.sort(key=lambda name: name.casefold() not in aims)
    for name in others[: max(_MOST_METRICS, len(aims))]:
        cells.append([name, *(_cell(p.metrics, name) for p in points)])
    return list(map(list, zip(*cells, strict=True)))


def _cell(values: Any, name: str) -> str:
    return _clipped(value_text(values[name])) if name in values else ""


def _clipped(text: str) -> str:
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."
