"""Makes reports of the records in metric files, and notices when a name stands for two things."""

from __future__ import annotations

import contextlib

from .reports import Checker, counted, is_number, leaves, may_count, numbers_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..protocol import Entry


# In a long table such as `metric,value`, one column names the number in another.
_NAME_COLUMNS = ("metric", "metrics", "name", "key", "tag", "measure", "variable", "statistic")
_VALUE_COLUMNS = ("value", "score", "result")
_SUBJECT_COLUMNS = ("name", "model", "run", "method", "dataset", "experiment")
_COUNTER_COLUMNS = ("epoch", "step", "iter", "iteration", "global_step")
_SPLIT_COLUMNS = ("split", "phase", "stage", "mode", "set", "subset")
_MOST_PLACES = 8


class Rows:
    """Makes reports of the records in metric files.

    A record's *place* is its file, its folder of event files, or the label of its row.
    `metric: PLACE/NAME` takes that name from one place only.
    """

    def __init__(self, metric: str | None) -> None:
        self.checker = Checker()
        self._metric = metric
        self._places: dict[str | None, dict[str, None]] = {}  # by name, in order of appearance
        self._companions: tuple[str, set[str | None]] | None = None  # of the metric's last row
        self._counts: dict[str, tuple[float, float]] = {}  # by place, its first and last epoch
        self._is_sparse = self._has_ceased = False
        self._list: str | None = None

    def read(self, where: str, place: str, record: object) -> Iterator[Entry]:
        """Reports and problems."""
        if not isinstance(record, dict):
            yield from self.checker.read(where, record)
            return
        if record.keys() == {"step"}:
            self._note_gap(place, {})
            return
        record = _named_by_column(record, self._metric)
        if label := _label(record):
            place = f"{place}/{label}"
        for row in self._unrolled(record):
            for report in self.checker.read(where, row):
                if isinstance(report.get("value"), dict):
                    self._note_place(place, report)
                    self._note_gap(place, report)
                    self._note_count(place, report)
                yield report

    def _unrolled(self, record: dict[str, Any]) -> list[dict[str, Any]]:
        """Where `metric` names a list of numbers, each of them is a report."""
        if not any(isinstance(item, (list, dict)) for item in record.values()):
            return [record]
        with contextlib.suppress(RecursionError):  # the checker refuses such a record
            for name, item in leaves(record):
                if isinstance(item, list) and item and not isinstance(item[0], str):
                    if self._metric is None:
                        self._list = name
                    elif may_count(name, self._metric) and all(map(is_number, item)):
                        return [*({name: each} for each in item[:-1]), {**record, name: item[-1]}]
        return [record]

    def _note_place(self, place: str, report: Entry) -> None:
        metric, values = self._metric, report["value"]
        for name, number in numbers_in(report).items():
            if may_count(name, metric):
                places = self._places.setdefault(name, {})
                if len(places) < _MOST_PLACES:
                    places[place] = None
            elif metric and metric not in values:
                spellings = f"/{place}/{name}", f"/{place}.{name}"
                if any(each.endswith(f"/{metric}") for each in spellings):
                    values[metric] = number

    def _note_gap(self, place: str, report: Entry) -> None:
        """pandas writes NaN as an empty cell. So does a logger for a metric that is not due."""
        others = {name for name in numbers_in(report) if not may_count(name, self._metric)}
        if counted(report, self._metric):
            self._is_sparse |= self._has_ceased
            self._companions, self._has_ceased = (place, others), False
        elif self._companions is None:
            self._is_sparse = True
        elif place == self._companions[0] and others <= self._companions[1]:
            self._has_ceased = True

    def _note_count(self, place: str, report: Entry) -> None:
        count = numbers_in(report).get("epoch", report.get("step"))
        if count is not None and counted(report, self._metric):
            first, _ = self._counts.get(place, (count, count))
            if len(self._counts) < _MOST_PLACES or place in self._counts:
                self._counts[place] = first, count

    def doubts(self) -> Iterator[str]:
        if self._metric is None and len(self._places) != 1:
            return  # the trial has no value until `metric` is set
        for name, places in self._places.items():
            if len(places) > 1:
                labels = _shortened(list(places))
                yield (
                    f"`{name}` comes from several places ({', '.join(labels)}), which are read as "
                    f"one. To choose, set `metric` as in `metric: {labels[-1]}/{name}`."
                )
            if self._list:
                yield f"`{name}` counts, but it also holds the list `{self._list}`. Set `metric`."
        if self._has_ceased and not self._is_sparse:
            name = self._metric or next(iter(self._places))
            yield f"`{name}` is empty in its last rows, which may stand for NaN."
        if any(last < first for first, last in self._counts.values()):
            yield "its last row is of an earlier epoch or step than its first. Is it sorted?"


def _column(record: dict[str, Any], names: tuple[str, ...], *kinds: type) -> str | None:
    matches = (key for key in record if key.lower() in names and type(record[key]) in kinds)
    return next(matches, None)


def _label(record: dict[str, Any]) -> str | None:
    """What a row is about, if rows are not one history: its split, its fold or its first cell."""
    if split := _column(record, _SPLIT_COLUMNS, str):
        return str(record[split])
    if fold := _column(record, ("fold",), int, str):
        return f"fold{record[fold]}"
    first = next(iter(record.values()), None)
    is_history = _column(record, _COUNTER_COLUMNS, int, float)
    return first if isinstance(first, str) and first[:1].isalpha() and not is_history else None


def _named_by_column(record: dict[str, Any], metric: str | None) -> dict[str, Any]:
    """`{"metric": "loss", "value": 0.7}` as `{"loss": 0.7}`."""
    value = _column(record, _VALUE_COLUMNS, int, float)
    if not value or (metric and any(may_count(key, metric) for key in record)):
        return record
    name = _column(record, _NAME_COLUMNS, str)
    if not name and len(record) == 2:
        name = next((k for k in record if str(record[k])[:1].isalpha() and k != value), None)
    # In `{"name": "resnet", "score": 0.9}` the name is a model's, and `score` is the metric.
    if not name or not (
        value.lower() == "value"
        or name.lower() not in _SUBJECT_COLUMNS
        or (metric and may_count(record[name], metric))
    ):
        return record
    # A time beside each number is no metric, and would make a lone name ambiguous.
    rest = {key: item for key, item in record.items() if key == "step" or not is_number(item)}
    return {**{key: rest[key] for key in rest if key != name}, str(record[name]): record[value]}


def _shortened(places: list[str]) -> list[str]:
    """Each place by as few of its last parts as tell them all apart."""
    parts = [place.split("/") for place in places]
    for count in range(1, max(map(len, parts))):
        labels = ["/".join(each[-count:]) for each in parts]
        if len(set(labels)) == len(labels):
            return labels
    return places
