"""How a keeper starts an attempt's processes and finds them again, when there is no `image`."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterable, Mapping

from .. import session
from ..environment.setup import NOTES_FD
from . import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Plan
    from .pipes import Pipes

_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ)  # by Python, and so by its children unless reset


class Launcher:
    """Starts a process in a group of its own. `fds` maps its descriptors to ours."""

    def __init__(self, is_subreaper: bool) -> None:
        self.is_subreaper = is_subreaper
        self._oom_kills, self._counted_at = _oom_kills(), time.monotonic()

    def new_oom_kills(self, unless_within: float = 0.0) -> int:
        """How many processes the kernel killed for memory since the last count."""
        if time.monotonic() - self._counted_at < unless_within:
            return 0
        before = self._oom_kills
        self._oom_kills, self._counted_at = _oom_kills(), time.monotonic()
        return self._oom_kills - before

    def start(
        self, path: str, argv: list[str], env: Mapping[str, str], fds: Mapping[int, int]
    ) -> int:
        return os.posix_spawn(
            path,
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in fds.items()],
            setpgroup=0,
            setsigdef=_IGNORED,
        )


class Processes:
    """Those of one attempt. `containers.launching` has the other kind."""

    is_direct = True  # the attempt sees the keeper's own files

    def __init__(self, launcher: Launcher, pipes: Pipes) -> None:
        self.has_terminal = False
        self._launcher = launcher
        self._pipes = pipes

    def command(
        self, plan: Plan, argv: list[str], path: str, env: Mapping[str, str], is_setup: bool
    ) -> tuple[str, list[str], Mapping[str, str]]:
        """The program, words and variables that run this in the current folder."""
        return path, argv, env

    def open_notes(self, notes: bytearray) -> dict[int, int]:
        """Gathers what `setup`'s shell tells. Gives the descriptors that the shell needs."""
        return {NOTES_FD: self._pipes.open(notes.extend)}

    def members(self, known: Iterable[int] = ()) -> set[int]:
        """All that must end before the attempt has."""
        return tree.members(os.getpid(), () if self._launcher.is_subreaper else known)

    def own(self) -> set[int]:
        """The members that are the user's."""
        return tree.members(os.getpid())

    def roots(self, started: Iterable[int]) -> set[int]:
        """The first of the user's processes, given those that the keeper started."""
        return set(started)

    def close(self, was_cut_short: bool) -> None:
        pass


def start_on(terminal: str, path: str, argv: list[str], env: Mapping[str, str]) -> int:
    """Starts a session that owns `terminal`. In conda's Python, `posix_spawn` can start none."""
    import fcntl
    import subprocess
    import termios

    with open(os.open(terminal, os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0) as stream:
        process = subprocess.Popen(
            argv,
            executable=path,
            env=env,
            stdin=stream,
            stdout=stream,
            stderr=stream,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
    process.returncode = 0  # or `subprocess` would collect the exit status that the keeper needs
    return process.pid


def _oom_kills() -> int:
    return int(session.read_text("/proc/vmstat").partition("oom_kill ")[2].partition("\n")[0] or 0)
