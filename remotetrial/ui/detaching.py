"""`--detach`: the run starts at the terminal, where it can ask and complain, and then leaves it."""

from __future__ import annotations

import os
import signal
import sys

from .. import system
from ..record import RunFolder
from .text import complain


class Detacher:
    """Moves a run into the background.

    Construction forks. It returns only in the child; the parent exits when that has left.
    Make it before SQLite is used, which on macOS does not survive a fork, and before anything is
    changed or printed: on Windows the child starts from the beginning.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        forked = system.fork()
        if not isinstance(forked, int):
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the child gets it too
            os._exit(forked())
        self._to_parent = forked

    def leave(self, folder: RunFolder) -> None:
        if obstacle := system.outlive_terminal():
            complain(obstacle)
        sys.stdout.flush()
        with open(os.devnull) as nothing, folder.open_log() as log:
            for fd, file in enumerate((nothing, log, log)):
                os.dup2(file.fileno(), fd)
        system.leave_terminal()
        os.write(self._to_parent, b"+")
        os.close(self._to_parent)
