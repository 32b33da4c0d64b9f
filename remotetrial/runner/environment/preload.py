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
from collections.abc import Sequence

from .. import children
from ..children import Failure
from ..keeper import tree
from ..keeper.early_reads import EarlyReads
from ..keeper.forked import ForkLauncher, Origin
from ..keeper.pool import Keepers
from ..keeper.process import Keeper
from ..loop import Loop, Timer
from ..peer import receive_fds, send_fds
from ..redaction import Redactor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..children import Done
    from ..protocol import Plan

_ENTRY = "from remotetrial.runner.environment.preload import serve; serve()"
_CUDA_ERROR_NOT_INITIALIZED = 3
_LONGEST_PAUSE = 60.0

# What nearly every user of a module imports later, unknowingly. Making any of torch's optimizers
# imports its compiler, which takes as long again as torch.
_COMPANIONS = {"torch": "torch._dynamo"}


class Warm:
    """The runner's end of a warm interpreter.

    Trials start cold while it is not `alive`. If it dies, it is started again.
    """

    def __init__(
        self, loop: Loop, keepers: Keepers, python: str, modules: Sequence[str], plan: Plan
    ) -> None:
        self._loop = loop
        self._sockets = keepers.sockets
        self._python = python
        self._modules = modules
        self._plan = plan
        self._waiting: list[Done[str | None]] | None = []
        self._cold: str | None = None
        self._pid: int | None = None
        self._restart: Timer | None = None
        self._pause = 0.5
        self.error: str | None = None
        self.alive = False
        self._start()

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        # A pipe, as each trial will have: `sys.stdout` remembers whether it could seek.
        self._output, writer = os.pipe()
        os.set_blocking(self._output, False)
        self._said = b""

        def become() -> None:
            os.setsid()
            os.chdir(self._plan["cwd"])
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            os.set_inheritable(theirs.fileno(), True)
            words = [str(theirs.fileno()), self._sockets, "companions", *self._modules]
            os.execve(self._python, [self._python, "-c", _ENTRY, *words], self._plan["variables"])

        try:
            self._pid = children.fork(become, [theirs.fileno(), writer])
        except OSError:
            self._socket.close()
            os.close(self._output)
            raise
        finally:
            theirs.close()
            os.close(writer)
        self._loop.on_readable(self._socket.fileno(), self._greeted)
        self._loop.on_readable(self._output, self._listen)

    def when_ready(self, done: Done[str | None]) -> None:
        """The result is why trials must start cold, or None."""
        if self._waiting is None:
            done(Failure(self.error) if self.error else self._cold)
        else:
            self._waiting.append(done)

    def _listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._output, 1 << 16)
            self._said = (self._said + data)[-(1 << 16) :]
            if not data:
                self._loop.on_readable(self._output, None)

    def _greeted(self) -> None:
        self._socket.settimeout(10)
        try:
            cold, error = map(self._blanked, json.loads(self._socket.recv(1 << 16)))
        except (OSError, ValueError):
            self._listen()
            said = (self._blanked(self._said.decode(errors="replace")) or "").strip()
            last = said.rpartition("\n")[2][-300:]
            cold, error = "the trials' Python ended while it imported them", None
            cold += f" ({last})" if last else ", or is older than 3.8"
        self.alive = not (cold or error)
        self._loop.on_readable(self._socket.fileno(), self._died)  # it speaks only when asked
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            self._cold, self.error = cold, error
            if not self.alive:
                self.close()
            for done in waiting:
                self.when_ready(done)
        elif not self.alive:
            self._died()

    def _blanked(self, text: str | None) -> str | None:
        redactor = Redactor(self._plan["secrets"])
        return text and redactor.whole(text.encode(errors="replace")).decode(errors="replace")

    def fork_keeper(self, sock: socket.socket) -> int:
        try:
            send_fds(self._socket, b"k", [sock.fileno()])
            return int(self._socket.recv(32))
        except (OSError, ValueError):
            self._died()
            raise ConnectionError from None

    def _died(self) -> None:
        """The kernel may have wanted its memory, so each new start waits longer."""
        self.close()
        self._restart = self._loop.call_later(self._pause, self._start_again)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _start_again(self) -> None:
        try:
            self._start()
        except OSError:
            self._died()

    def close(self) -> None:
        self.alive = False
        if self._restart:
            self._restart.cancel()
        if (pid := self._pid) is not None:
            self._pid = None
            for fd in (self._socket.fileno(), self._output):
                self._loop.on_readable(fd, None)
            self._socket.close()
            os.close(self._output)
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)  # keepers have left this group
            tree.send([pid], signal.SIGKILL)
            children.reap(pid)


def serve() -> None:
    fd, sockets, companions, *modules = sys.argv[1:]
    del sys.argv[1:]  # a module may parse them as it loads
    control = socket.socket(fileno=int(fd))
    control.set_inheritable(False)
    variables, fds, cwd = dict(os.environ), _open_fds(), os.getcwd()
    reads = EarlyReads()
    greeting = _import(modules, reads)
    if companions and not any(greeting):
        wanted = [extra for module, extra in _COMPANIONS.items() if module in sys.modules]
        if _import(wanted, reads)[0]:  # nobody asked for these, so they must not make trials cold
            os.chdir(cwd)
            control.set_inheritable(True)
            again = [sys.executable, "-c", _ENTRY, fd, sockets, "", *modules]
            os.execve(sys.executable, again, variables)
    origin = Origin(variables, _open_fds() - fds, reads)
    become_subreaper = tree.load_subreaper()
    gc.collect()
    gc.freeze()  # a collection in a fork would copy every page that it visits
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the keepers
    control.sendall(json.dumps(greeting).encode())

    def keep(fd: int) -> None:
        control.close()
        launcher = ForkLauncher(become_subreaper(), origin)
        Keeper(socket.socket(fileno=fd), sockets, launcher).serve()

    try:
        while passed := receive_fds(control)[1]:
            control.sendall(b"%d" % children.fork(lambda: keep(passed[0]), None))
            os.close(passed[0])
    finally:
        os._exit(0)


def _open_fds() -> set[int]:
    """Without the one that lists them."""
    found = set()
    for fd in children.open_fds():
        with contextlib.suppress(OSError):
            os.fstat(fd)
            found.add(fd)
    return found


def _import(modules: list[str], reads: EarlyReads) -> tuple[str | None, str | None]:
    for module in modules:
        try:
            with reads.noted(module):
                __import__(module)
        except BaseException as error:
            import traceback

            frames = error.__traceback__.tb_next if error.__traceback__ else None
            trace = "".join(traceback.format_exception(type(error), error, frames, -5))
            return None, (
                f"`preload` cannot import {module} in {sys.executable}. Add its package to "
                "`requirements`, activate a Python that has it in `setup`, or take it out of "
                f"`preload`.\n{trace[-4000:].rstrip()}"
            )
        if _cuda_is_initialised():
            return f"importing {module} starts CUDA, which would fix every trial's GPUs", None
        if "threading" in sys.modules and sys.modules["threading"].active_count() > 1:
            return f"importing {module} starts a thread, which a fork would not have", None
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
