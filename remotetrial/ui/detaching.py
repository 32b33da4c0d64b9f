"""`--detach`: the run starts at the terminal, where it can ask and complain, and then leaves it."""

from __future__ import annotations

import os
import signal
import sys

from ..record import RunFolder
from .text import complain


class Detacher:
    """Moves a run into the background.

    Construction forks. It returns only in the child; the parent exits when that has left.
    Make it before SQLite is used: on macOS that does not survive a fork.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        reader, self._writer = os.pipe()
        if child := os.fork():
            os.close(self._writer)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the child gets it too
            if os.read(reader, 1):
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            os._exit(status if status >= 0 else 128 - status)
        os.close(reader)

    def leave(self, folder: RunFolder) -> None:
        from ..runner import session

        session.outlive_logout("dispatcher")
        if session.ends_at_logout():
            complain(
                "This computer ends your programs when you log out, and the run would stop. To "
                "keep it going, run `loginctl enable-linger`."
            )
        sys.stdout.flush()
        os.setsid()
        with open(os.devnull) as nothing, folder.open_log() as log:
            for fd, file in enumerate((nothing, log, log)):
                os.dup2(file.fileno(), fd)
        os.write(self._writer, b"+")
        os.close(self._writer)
