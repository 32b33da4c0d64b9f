"""A keeper is the parent of one trial at a time, and of every orphan that trial leaves.

So it knows, without searching, when a trial's last process is gone. It needs no runner to
finish its trial and store the outcome, and a new runner finds it again by its socket.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from collections.abc import Callable

from .. import children
from ..loop import Loop
from ..peer import SocketPeer
from ..socket_folder import Listener
from .launching import Launcher
from .spares import Spares
from .supervisor import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import FromKeeper, Plan, ToKeeper


def socket_name(pid: int) -> str:
    return f"keeper-{pid}"


class Keeper:
    def __init__(self, sock: socket.socket, sockets: str, launcher: Launcher) -> None:
        os.setsid()
        self._launcher = launcher
        self._spares = Spares()
        self._loop = Loop()
        self._listener = Listener(sockets, socket_name(os.getpid()))
        self._loop.on_readable(self._listener.socket.fileno(), self._accept)
        self._peer = SocketPeer(self._loop, sock, self._handle, self._orphaned)
        self._plan: Plan
        self._work: Supervisor | None = None
        self._leaving = False
        handlers: dict[int, Callable[[], object]] = {
            signal.SIGTERM: self._evicted,  # before SIGCHLD: it explains the trial's death
            signal.SIGUSR1: lambda: self._work and self._work.poll(),
            signal.SIGCHLD: lambda: self._work.reap() if self._work else None,
            signal.SIGINT: lambda: None,
            signal.SIGHUP: lambda: None,
        }
        children.watch_signals(self._loop, handlers)
        self._keep_socket()

    def _keep_socket(self) -> None:
        self._loop.call_later(1.0, self._keep_socket)
        with contextlib.suppress(OSError, children.Failure):  # it is tried again
            self._listener.keep(self._loop, self._accept)

    def serve(self) -> None:
        try:
            while self._work or not (self._leaving or self._peer.closed):
                self._loop.run_once()
                self._peer.flush()
        finally:
            self._spares.clear()
            self._listener.leave()

    def _accept(self) -> None:
        self._peer.close()
        self._peer = SocketPeer(
            self._loop, self._listener.socket.accept()[0], self._handle, self._orphaned
        )
        self._leaving = True  # the new runner has keepers of its own
        if self._work:
            self._work.announce()

    def _handle(self, message: ToKeeper, _: bytes) -> None:
        if message["op"] == "plan":
            self._plan = message
        elif message["op"] == "launch" or message["op"] == "set_up":
            fds, self._peer.received = self._peer.received, []
            spare = f"{self._listener.folder}/{os.path.basename(message['files'])}"
            parts = self._launcher, self._spares, self._tell
            self._work = Supervisor(self._loop, self._plan, message, fds, spare, *parts)
            self._work.begin()
        elif self._work:
            self._work.stop(message["why"])

    def _tell(self, message: FromKeeper) -> None:
        if message["op"] == "ended":
            self._work = None
            self._leaving = message["leaving"] = self._leaving or message["leaving"]
        self._peer.send(message)

    def _orphaned(self) -> None:
        if self._work and self._work.only_setup:  # the next runner will run it again
            self._work.stop("interrupted")

    def _evicted(self) -> None:
        """Slurm, or a machine that shuts down, sends TERM to everything at once."""
        self._leaving = True
        if self._work:
            self._work.stop("evicted")
