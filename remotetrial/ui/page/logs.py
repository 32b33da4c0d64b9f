"""A trial's logs for the page: their ends, any stretch of one, and the lines that hold a text."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...record import RunFolder

PAGE_LINES = 1000
_BYTES_A_LINE = 160  # on average, in the end of a log
_LONGEST_LINE = 16384  # a longer one counts as several
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()][0-9A-Z])")


def _shown(line: bytes) -> str:
    """As a terminal would leave it, without the colours: `\\r` starts a line again."""
    return _ESCAPE.sub("", line.decode(errors="replace")).rstrip().rpartition("\r")[2]


def _streams(folder: RunFolder, trial: int) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.trial(trial).glob("*.log"))}


def log_tails(folder: RunFolder, trial: int, lines: int) -> tuple[list[list[str]], list[str]]:
    """Each stream's name and last lines, and the names of those that have more."""
    tails, cut = [], []
    for name, path in _streams(folder, trial).items():
        most = max(_LONGEST_LINE, lines * _BYTES_A_LINE)
        try:
            with path.open("rb") as file:
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - most))
                shown = list(filter(None, map(_shown, file.read(most).split(b"\n"))))
        except OSError:
            continue
        if shown:
            tails.append([name, "\n".join(shown[-lines:])])
        if start or len(shown) > lines:
            cut.append(name)
    return sorted(tails), cut


def log_page(folder: RunFolder, trial: int, stream: str, first: int, text: str) -> dict[str, Any]:
    """Numbered lines from line `first` on. With `text`, only those that hold it, in any case."""
    if (path := _streams(folder, trial).get(stream)) is None:
        raise ConfigError(f"Trial {trial} has no such log.")
    lines: list[tuple[int, str]] = []
    total, matches, wanted = 0, 0, text.casefold()
    for total, raw in enumerate(_lines(path), 1):
        is_in_page = total >= first and len(lines) < PAGE_LINES
        if (is_in_page or wanted) and wanted in (line := _shown(raw)).casefold():
            matches += 1
            if is_in_page:
                lines.append((total, line))
    return {"lines": lines, "total": total, "matches": matches if wanted else None}


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from iter(functools.partial(file.readline, _LONGEST_LINE), b"")
    except OSError as error:
        raise ConfigError(f"Cannot read {path.name}: {error.strerror}.") from None
