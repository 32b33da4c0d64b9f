"""The page as a file that works offline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...record import Reader, RunFolder
from ...record.rows import likeness
from .comparison import compared
from .document import render
from .feed import Feed, by_interest
from .logs import log_tails

LOG_CHARACTERS = 8_000_000
_FAILURES_FIRST = 200
_LONG_LOGS = 20
_FAILURE_LINES = 1000  # a cause often stands far above the end


def write_report(folder: RunFolder, target: Path, beside: Sequence[RunFolder] = ()) -> None:
    """Writes the run and those `beside` it, as they are now, to one HTML file."""
    folders = [folder, *beside]
    room = LOG_CHARACTERS // len(folders)
    first, *others = ((Feed(each).changes(), _logs(each, room)) for each in folders)
    page = render(*first, {"others": others, **compared(folders)} if others else None)
    try:
        target.write_bytes(page)
    except OSError as error:
        raise ConfigError(
            f"Cannot write the report to {target}: {error.strerror}. Choose another file."
        ) from None


def _logs(folder: RunFolder, room: int) -> dict[int, Any]:
    """With each trial's command. As many as fit in a file that can still be sent to someone."""
    with Reader(folder) as reader:
        rows = by_interest(reader, list(reader.trials()))
        attempts = sorted(reader.attempts(), key=lambda each: each.number)
        ran = {each.trial: each.places[0].get("ran") for each in attempts if each.started}
    failed = [row for row in rows if row.state == "failed"][:_FAILURES_FIRST]
    causes = list({likeness(row.reason): row for row in reversed(failed)}.values())
    causes = list(dict.fromkeys([*causes, *failed]))[:_LONG_LOGS]
    lines = 200 if len(rows) <= 200 else 30
    logs: dict[int, Any] = {}
    for row in dict.fromkeys([*rows[:1], *causes, *failed, *rows]):
        if room <= 0:
            break
        tails, cut = log_tails(folder, row.number, _FAILURE_LINES if row in causes else lines)
        command = origin["command"] if (origin := ran.get(row.number)) else None
        logs[row.number] = {"logs": tails, "cut": cut, "command": command}
        room -= sum(len(text) for _, text in tails) + len(command or "")
    return logs
