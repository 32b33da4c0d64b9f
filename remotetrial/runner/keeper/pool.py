"""The runner's side of its keepers: making them, finding them again, and letting them go."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Sequence

from .. import children, socket_folder
from ..loop import Loop, Timer
from ..peer import SocketPeer
from . import tree
from .launching import Launcher
from .process import Keeper, socket_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    from ..protocol import FromKeeper, Launch, Plan, SetUp, StopCause

    Source: TypeAlias = Callable[[socket.socket], int]  # makes a keeper, and gives its process id

_IDLE = 3.0


class Handle:
    """The runner's end of one keeper. `listener` gets its messages, and None if it dies."""

    def __init__(self, pool: Keepers, sock: socket.socket, pid: int, source: Source | None) -> None:
        self.pid = pid
        self.source = source
        self.listener: Callable[[FromKeeper | None], None] | None = None
        self._pool = pool
        self._plan: Plan | None = None
        self._peer = SocketPeer(pool.loop, sock, self._handle, self._gone)

    def run(self, plan: Plan, order: SetUp | Launch, fds: Sequence[int] = ()) -> None:
        if plan is not self._plan:
            self._plan = plan
            self._peer.send(plan)
        self._peer.send(order)
        self._peer.flush_with(fds)

    def stop(self, why: StopCause) -> None:
        self._peer.send({"op": "stop", "why": why})
        self._peer.flush()

    def dismiss(self) -> None:
        """An idle keeper ends when its socket does."""
        self._peer.close()
        self._pool.forget(self)
        children.reap(self.pid)

    def _handle(self, message: FromKeeper, _: bytes) -> None:
        listener = self.listener
        if message["op"] == "ended":
            self.listener = None
            if not message["leaving"]:
                self._pool.give_back(self)
        if listener:
            listener(message)

    def _gone(self) -> None:
        self.dismiss()
        if self.listener:
            self.listener(None)


class Keepers:
    """Makes keepers, and holds idle ones for the next trials."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.sockets = os.getcwd()
        self._idle: list[Handle] = []
        self._timer: Timer | None = None
        self._fewest_idle = 0  # since the timer was set: that many were not needed
        self._become_subreaper: Callable[[], bool] | None = None

    def take(self, source: Source | None = None) -> Handle:
        """An idle keeper from that source, or a new one. By default it is a fork of the runner."""
        for handle in reversed(self._idle):
            if handle.source == source:
                self.forget(handle)
                return handle
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                return Handle(self, ours, (source or self._fork)(theirs), source)
            except BaseException:
                ours.close()
                raise

    def _fork(self, sock: socket.socket) -> int:
        become = self._become_subreaper = self._become_subreaper or tree.load_subreaper()
        return children.fork(
            lambda: Keeper(sock, self.sockets, Launcher(become())).serve(), [sock.fileno()]
        )

    def find(self, pid: int) -> Handle | None:
        """A keeper that an earlier runner left at work."""
        sock = socket_folder.connect(socket_name(pid))
        return Handle(self, sock, pid, None) if sock else None

    def give_back(self, handle: Handle) -> None:
        handle.listener = None
        self._idle.append(handle)
        if self._timer is None:
            self._retire()

    def forget(self, handle: Handle) -> None:
        if handle in self._idle:
            self._idle.remove(handle)
            self._fewest_idle = min(self._fewest_idle, len(self._idle))

    def _retire(self) -> None:
        for handle in self._idle[: self._fewest_idle]:
            handle.dismiss()
        self._fewest_idle = len(self._idle)
        self._timer = self.loop.call_later(_IDLE, self._retire) if self._idle else None

    def close(self) -> None:
        for handle in list(self._idle):
            handle.dismiss()
