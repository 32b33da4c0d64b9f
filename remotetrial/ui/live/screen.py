"""The last lines of the terminal, written over again and again.

rich's own `Live` hides the cursor, which a killed process cannot undo, and after Ctrl-Z it
erases what the shell wrote.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence

from ... import system

_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_ERASE_LINE, _ERASE_BELOW = "\x1b[2K", "\x1b[J"


class Screen:
    """The part of the terminal that the view redraws.

    The cursor rests on the line below the view, so that an echoed `^C` harms nothing.
    """

    def __init__(self) -> None:
        self._shown: Sequence[str] = ()

    def size(self) -> tuple[int, int]:
        """The columns and lines that a view may fill."""
        columns = lines = 0
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(sys.stdout.fileno())
        return columns or 80, max(1, (lines or 24) - 2)

    def is_ready(self) -> bool:
        """Not in the background, and not after Ctrl-S, where a write would hold up the run."""
        return system.is_in_foreground() and system.takes_output()

    def draw(self, lines: Sequence[str]) -> None:
        if lines != self._shown:
            self._replace(lines)

    def erase(self) -> None:
        if self._shown and system.is_in_foreground():
            self._replace(())

    def forget(self) -> None:
        self._shown = ()

    def _replace(self, lines: Sequence[str]) -> None:
        up = f"\x1b[{len(self._shown)}A" if self._shown else ""
        body = "".join(f"{_ERASE_LINE}{line}\r\n" for line in lines)
        self._shown = lines
        with contextlib.suppress(OSError):
            sys.stdout.write(f"\r{up}{_NO_WRAP}{body}{_WRAP}{_ERASE_BELOW}")
            sys.stdout.flush()
