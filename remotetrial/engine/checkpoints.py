"""The output folders of a search's ended trials, from which later trials may go on."""

from __future__ import annotations

from collections.abc import Iterable

from ..record import Record
from ..record.rows import AttemptRow
from .trials.moving import Mover


class Checkpoints:
    def __init__(self, record: Record, mover: Mover) -> None:
        self._record = record
        self._mover = mover
        # By the explorer's key, the attempt that left that point's folder.
        self._kept: dict[int, AttemptRow] = {}

    def add(self, key: int, last: AttemptRow | None) -> None:
        if last and last.places[0].get("has_outputs"):
            self._kept[key] = last

    def of(self, point: int | None) -> AttemptRow | None:
        return None if point is None else self._kept.get(point)

    def keep_only(self, points: set[int], trials: Iterable[int | None]) -> None:
        """Deletes the folders of all but these points and these trials."""
        numbers = set(trials)
        for point in [each for each in self._kept if each not in points]:
            if (last := self._kept[point]).trial not in numbers:
                del self._kept[point]
                last.places[0].update({"has_outputs": False, "was_deleted": True})
                self._record.journal.save_attempt(last)
                folder = f"{self._record.id}/trials/{last.trial}"
                self._mover.discard(last.places[0]["machine"], folder)
