"""Several runs together: their common ranking, and how soon each found its best."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...errors import ConfigError
from ...model.ranking import sign_of
from ...record import RunFolder
from ...record.ranking import Ranking
from ..ranking import notes, ranking_table

_COMPARED = 20


def compared(folders: Sequence[RunFolder]) -> dict[str, Any]:
    try:
        ranking = Ranking(folders)
    except ConfigError as error:
        return {"table": [], "notes": [str(error)], "records": []}
    records = [[run, _records(ranking, run)] for run in ranking.criteria] if ranking.goal else []
    return {"table": ranking_table(ranking, _COMPARED), "notes": notes(ranking), "records": records}


def _records(ranking: Ranking, run: str) -> list[tuple[int, float]]:
    """Its best value after so many points: wherever that improved, and at the end."""
    points = [each.point for each in ranking.entries if each.run == run and not each.point.lacking]
    points.sort(key=lambda point: max(row.ended or 0 for row in point.trials))
    records: list[tuple[int, float]] = []
    for count, point in enumerate(points, 1):
        if not records or sign_of(ranking.goal) * (point.value - records[-1][1]) < 0:
            records.append((count, point.value))
    return [*records, (len(points), records[-1][1])] if records else []
