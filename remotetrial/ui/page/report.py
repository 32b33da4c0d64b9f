"""The page as a file that works offline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...record import Reader, RunFolder
from .document import render
from .feed import Feed, by_interest, log_tails

LOG_CHARACTERS = 8_000_000
_FAILURES_FIRST = 200


def write_report(folder: RunFolder, target: Path) -> None:
    """Writes the run, as it is now, to one HTML file."""
    page = render(Feed(folder).changes(), _logs(folder))
    try:
        target.write_bytes(page)
    except OSError as error:
        raise ConfigError(
            f"Cannot write the report to {target}: {error.strerror}. Choose another file."
        ) from None


def _logs(folder: RunFolder) -> dict[int, Any]:
    """As many as fit in a file that can still be sent to someone."""
    with Reader(folder) as reader:
        rows = by_interest(reader, list(reader.trials()))
    failed = [row for row in rows if row.state == "failed"][:_FAILURES_FIRST]
    lines = 200 if len(rows) <= 200 else 30
    logs: dict[int, Any] = {}
    room = LOG_CHARACTERS
    for row in dict.fromkeys([*rows[:1], *failed, *rows]):
        if room <= 0:
            break
        logs[row.number] = log_tails(folder, row.number, lines)
        room -= sum(len(text) for _, text in logs[row.number])
    return logs
