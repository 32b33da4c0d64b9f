"""A warm interpreter: the trials' own Python with the `preload` modules imported.

It makes keepers by forking, and they make trials by forking. `Warm` is the runner's side, and
`serve` runs in that interpreter, imported from the trials' library folder.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import socket
import sys
from collections.abc import Callable

from . import children, tree
from .forked import ForkLauncher
from .keeper import Keeper
from .keepers import Keepers
from .loop import Loop
from .output import Redactor
from .peer import receive_fds, send_fds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

_ENTRY = "from remotetrial.runner.preload import serve; serve()"
_CUDA_ERROR_NOT_INITIALIZED = 3


class Warm:
    def __init__(
        self, loop: Loop, keepers: Keepers, python: str, modules: list[str], plan: Message
    ) -> None:
        self._loop = loop
        self._secrets = plan["secrets"]
        self._waiting: list[Callable[[str | None, str | None], None]] | None = []
        self._cold: str | None = None
        self.error: str | None = None
        self.alive = True
        self._socket, theirs = socket.socketpair()

        def become() -> None:
            os.setsid()
            os.chdir(plan["cwd"])
            os.set_inheritable(theirs.fileno(), True)
            words = [str(theirs.fileno()), keepers.sockets, *modules]
            os.execve(python, [python, "-c", _ENTRY, *words], plan["variables"])

        with theirs:
            self._pid = children.fork(become, [theirs.fileno()])
        loop.on_readable(self._socket.fileno(), self._greeted)

    def when_ready(self, callback: Callable[[str | None, str | None], None]) -> None:
        """Calls back with why trials must start cold, or with an error, or with neither."""
        if self._waiting is None:
            callback(self._cold, self.error)
        else:
            self._waiting.append(callback)

    def _greeted(self) -> None:
        self._loop.on_readable(self._socket.fileno(), None)
        self._socket.settimeout(10)
        try:
            greeting = Redactor(self._secrets).whole(self._socket.recv(1 << 16))
            self._cold, self.error = json.loads(greeting)
        except (OSError, ValueError):
            self._cold = "the trials' Python ended while it imported them, or is older than 3.8"
        if self._cold or self.error:
            self.close()
        waiting, self._waiting = self._waiting, None
        for callback in waiting or ():
            callback(self._cold, self.error)

    def fork_keeper(self, sock: socket.socket) -> int:
        try:
            send_fds(self._socket, b"k", [sock.fileno()])
            return int(self._socket.recv(32))
        except (OSError, ValueError):
            self.close()
            raise ConnectionError from None

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self._loop.on_readable(self._socket.fileno(), None)
            self._socket.close()
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)  # keepers have left this group
            tree.send([self._pid], signal.SIGKILL)
            children.reap(self._pid)


def serve() -> None:
    fd, sockets, *modules = sys.argv[1:]
    control = socket.socket(fileno=int(fd))
    control.set_inheritable(False)
    before = set(children.open_fds())
    greeting = _import(modules)
    inherited = {0, 1, 2} | {fd for fd in set(children.open_fds()) - before if _is_open(fd)}
    control.sendall(json.dumps(greeting).encode())
    become_subreaper = tree.load_subreaper()
    gc.collect()
    gc.freeze()  # a collection in a fork would copy every page that it visits
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the keepers

    def keep(fd: int) -> None:
        control.close()
        launcher = ForkLauncher(become_subreaper(), inherited)
        Keeper(socket.socket(fileno=fd), sockets, launcher).serve()

    while fds := receive_fds(control)[1]:
        control.sendall(b"%d" % children.fork(lambda: keep(fds[0]), None))
        os.close(fds[0])
    os._exit(0)


def _is_open(fd: int) -> bool:
    try:
        os.fstat(fd)
    except OSError:
        return False
    return True


def _import(modules: list[str]) -> tuple[str | None, str | None]:
    for module in modules:
        try:
            __import__(module)
        except BaseException:
            import traceback

            return None, f"`preload` cannot import {module}:\n{traceback.format_exc(-5)[-4000:]}"
        if _cuda_is_initialised():
            return f"importing {module} starts CUDA, which would fix every trial's GPUs", None
    return None, None


def _cuda_is_initialised() -> bool:
    """Asks the driver itself, if it is loaded, by a call that initialises nothing."""
    try:
        import ctypes

        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD | os.RTLD_LAZY)
    except (ImportError, OSError):
        return False
    status = driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
    return bool(status != _CUDA_ERROR_NOT_INITIALIZED)
