"""The ends of a trial's logs."""

from __future__ import annotations

from ...record import RunFolder
from ...record.folder import tail


def log_tails(folder: RunFolder, trial: int, lines: int) -> list[tuple[str, str]]:
    """The name and last lines of each stream that has any, those of other ranks included."""
    tails = ((path.stem, tail(path, lines)) for path in folder.trial(trial).glob("*.log"))
    return sorted((name, text) for name, text in tails if text)
