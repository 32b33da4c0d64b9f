"""Reads REMOTETRIAL_METRICS, the file of JSON lines to which a trial appends its own reports."""

from __future__ import annotations

import json

from .lines import MAX_LINE, Lines
from .reports import Checker, excerpt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Entry


class CallReader:
    """Reads the lines that a trial's own `report` calls wrote.

    An object with an `ask` is passed through. Of several ranks that report, the lowest counts.
    `report` cannot settle that by itself, since a lone process may have RANK set for its own ends.
    """

    def __init__(self) -> None:
        self.has_read_parameters = False  # the trial called `params`
        self._lines = Lines(MAX_LINE)
        self._checker = Checker()
        self._number = 0
        self._lowest_rank: int | None = None

    def feed(self, data: bytes) -> list[Entry]:
        reports = []
        for block in self._lines.feed(data):
            for line in [None] if block is None else block.split(b"\n"):
                self._number += 1
                reports += self._read(line)
        return reports

    def drop_open_line(self) -> None:
        """A full disk has torn it, and the trial writes it again elsewhere."""
        self._lines = Lines(MAX_LINE)

    def close(self) -> list[Entry]:
        return self.feed(b"\n")

    def _read(self, line: bytes | None) -> list[Entry]:
        where = f"line {self._number} of REMOTETRIAL_METRICS"
        if line is None:
            return self._checker.problem(
                where, "it is over 1 MiB, and was skipped. Write large data to the output folder."
            )
        text = line.decode("utf-8-sig", "replace").strip()
        if not text:
            return []
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            return self._checker.problem(
                where, f'{excerpt(text)} is not JSON. Write lines such as {{"value": 0.9}}.'
            )
        if isinstance(record, dict):
            if "ask" in record:
                return [{"ask": record["ask"], "message": record.get("message")}]
            if "remotetrial_params" in record:
                self.has_read_parameters = True
                return []
            if "remotetrial_preload" in record:
                return self._checker.problem("preload", str(record["remotetrial_preload"]))
            if isinstance(rank := record.pop("remotetrial_rank", None), int):
                return self._of_rank(rank, where, record)
        return self._checker.read(where, record)

    def _of_rank(self, rank: int, where: str, record: object) -> list[Entry]:
        lowest = rank if self._lowest_rank is None else self._lowest_rank
        if rank > lowest:
            return []
        self._lowest_rank = rank
        reports = self._checker.read(where, record)
        for report in reports:
            if rank and "value" in report:
                report["source"] = "rank"  # a source of their own, so they can be taken back
        return [{"restart": "rank"}, *reports] if rank < lowest else reports
