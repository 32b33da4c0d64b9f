"""The page as a file that works offline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...record import Reader, RunFolder
from ..ranking import Ranking
from .document import render
from .feed import Feed, by_interest, log_tails

LOG_CHARACTERS = 8_000_000
_FAILURES_FIRST = 200
_COMPARED = 20


def write_report(folder: RunFolder, target: Path, beside: Sequence[RunFolder] = ()) -> None:
    """Writes the run and those `beside` it, as they are now, to one HTML file."""
    folders = [folder, *beside]
    room = LOG_CHARACTERS // len(folders)
    first, *others = ((Feed(each).changes(), _logs(each, room)) for each in folders)
    page = render(*first, {"others": others, **_compared(folders)} if others else None)
    try:
        target.write_bytes(page)
    except OSError as error:
        raise ConfigError(
            f"Cannot write the report to {target}: {error.strerror}. Choose another file."
        ) from None


def _compared(folders: Sequence[RunFolder]) -> dict[str, Any]:
    try:
        ranking = Ranking(folders)
    except ConfigError as error:
        return {"table": [], "notes": [str(error)]}
    return {"table": ranking.table(_COMPARED), "notes": ranking.notes()}


def _logs(folder: RunFolder, room: int) -> dict[int, Any]:
    """As many as fit in a file that can still be sent to someone."""
    with Reader(folder) as reader:
        rows = by_interest(reader, list(reader.trials()))
    failed = [row for row in rows if row.state == "failed"][:_FAILURES_FIRST]
    lines = 200 if len(rows) <= 200 else 30
    logs: dict[int, Any] = {}
    for row in dict.fromkeys([*rows[:1], *failed, *rows]):
        if room <= 0:
            break
        logs[row.number] = log_tails(folder, row.number, lines)
        room -= sum(len(text) for _, text in logs[row.number])
    return logs
