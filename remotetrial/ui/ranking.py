"""The points of one or more runs in one ranking, as a table or as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs

from ..errors import ConfigError
from ..model.ranking import Goal, is_scored, leaders
from ..model.wording import count_text
from ..record import Reader, RunFolder
from ..record.rows import TrialRow
from .text import counts_text, value_text

_MOST_METRICS = 4
_WIDEST = 28


@attrs.frozen
class Point:
    number: int  # its place among all the points, which settles a tie
    run: str
    label: str  # of its run
    row: TrialRow
    code: str | None
    state: str = "succeeded"

    @property
    def value(self) -> Any:
        return self.row.value


class Ranking:
    """`points` are best first. `notes` say what the order leaves out, or why to doubt it."""

    def __init__(self, folders: Sequence[RunFolder]) -> None:
        self.points: list[Point] = []
        self._goals: dict[Goal, str] = {}  # each with a run that has it
        self._metrics: dict[str, str] = {}  # the same
        self._left_out: Counter[str] = Counter()
        for folder in folders:
            with Reader(folder) as reader:
                self._read(reader)
        if len(self._goals) > 1:
            raise ConfigError(
                f"Run {self._goals['maximize']} maximizes and run {self._goals['minimize']} "
                "minimizes, so they have no common ranking. Look at each alone."
            )
        self.goal = next(iter(self._goals), None)
        if self.goal:
            self.points = leaders(self.points, self.goal, len(self.points))
        self._has_several_runs = len(folders) > 1
        # Two runs nearly always differ, if only by their config files.
        codes = Counter(run for run, _ in {(p.run, p.code) for p in self.points if p.code})
        self._has_several_codes = max(codes.values(), default=0) > 1

    def _read(self, reader: Reader) -> None:
        run, name, (group, goal) = reader.meta.id, reader.meta.name, reader.contest()
        label, codes = f"{run} ({name})" if name else run, reader.code_versions()
        rows = list(reader.trials(group))
        if goal:
            self._goals.setdefault(goal, run)
        for row in rows:
            if is_scored(row):
                self.points.append(Point(len(self.points), run, label, row, codes.get(row.number)))
            else:
                self._left_out[row.state] += 1
        search = reader.groups()[group]["search"] if group else None
        names = next(([*row.metrics] for row in rows if row.metrics and is_scored(row)), [])
        if metric := (search and search["metric"]) or (len(names) == 1 and names[0]):
            self._metrics.setdefault(metric, run)

    def notes(self) -> list[str]:
        notes = []
        if self.points and not self.goal:
            notes.append("There is no `goal`, so the points are in the order in which they ran.")
        if len(self._metrics) > 1:
            listed = ", ".join(f"{metric} in {run}" for metric, run in self._metrics.items())
            notes.append(f"Warning: these values are of different metrics: {listed}.")
        if self._has_several_codes:
            notes.append("They ran different versions of the code. `show` tells how those differ.")
        if total := self._left_out.total():
            counts = counts_text(self._left_out).replace("succeeded", "with no value")
            notes.append(f"Not ranked, {count_text(total, 'trial')}: {counts}.")
        return notes

    def to_json(self, most: int | None) -> list[dict[str, Any]]:
        return [
            {
                "run": each.run,
                "trials": [each.row.number],
                "parameters": each.row.parameters,
                "value": each.value,
                "std": None,
                "metrics": each.row.metrics or {},
                "pareto": None,
            }
            | ({"warnings": each.row.warning_texts} if each.row.warnings else {})
            | ({"code": each.code} if self._has_several_codes else {})
            for each in self.points[:most]
        ]

    def table(self, most: int) -> list[list[str]]:
        """With its head. A parameter that never varies is left out."""
        shown, rows = self.points[:most], [each.row for each in self.points]
        columns = {"RANK": [str(n + 1) for n in range(len(shown))]} if self.goal else {}
        if self._has_several_runs:
            columns["RUN"] = [each.label for each in shown]
        columns["TRIAL"] = [str(each.row.number) for each in shown]
        columns["VALUE"] = [
            value_text(p.value) + " (warning)" * bool(p.row.warnings) for p in shown
        ]
        if self._has_several_codes:
            columns["CODE"] = [each.code or "" for each in shown]
        cells = [[head, *column] for head, column in columns.items()]
        for name in dict.fromkeys(name for each in shown for name in each.row.parameters):
            if len(rows) == 1 or len({json.dumps(row.parameters.get(name)) for row in rows}) > 1:
                cells.append([name, *(_cell(each.row.parameters, name) for each in shown)])
        metrics = [each.row.metrics or {} for each in shown]
        others = [
            name
            for name in dict.fromkeys(name for each in metrics for name in each)
            if any(m.get(name, p.value) != p.value for m, p in zip(metrics, shown, strict=True))
        ]
        cells += [[name, *(_cell(m, name) for m in metrics)] for name in others[:_MOST_METRICS]]
        return list(map(list, zip(*cells, strict=True)))


def _cell(values: Any, name: str) -> str:
    text = value_text(values[name]) if name in values else ""
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."
