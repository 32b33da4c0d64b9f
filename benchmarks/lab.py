"""One measurement's surroundings: fresh machines behind real sshd, and a user's environment."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from remotetrial.transport.ssh.target import CONFIG_VARIABLE
from tests.support.sshd import Server, sshd

from . import network
from .results import Unmeasured

T = TypeVar("T")

# No version manager's shims: one of those costs more than all that is measured.
PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
_LEAST_MEMORY = 1 << 30
_numbers = itertools.count()  # the kernel removes an old machine's device in its own time


class Lab(contextlib.ExitStack):
    """Leaving it ends every process that was started meanwhile.

    Trials leave their times in `board`, which is in memory so that no disk is measured with them.
    """

    def __init__(
        self, round_trip: float = 0.0, machines: int = 1, gpus: int = 2, rate: float = math.inf
    ) -> None:
        super().__init__()
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.folder, self.board = self._scratch("/tmp"), self._scratch("/dev/shm")
            self.callback(_end_all)
            self.code = self.folder / "code"
            self.code.mkdir()
            self.ssh_config = self.folder / "ssh_config"
            self.environ = {
                "PATH": PATH,
                "LANG": "C.UTF-8",
                "HOME": str(self.folder),
                "TMPDIR": str(self.folder),
                CONFIG_VARIABLE: str(self.ssh_config),
            }
            self.servers: dict[str, Server] = {}
            for index in range(machines):
                with network.machine(next(_numbers), round_trip, self, rate) as address:
                    self.serve(f"gpu{index}", address, gpus)
            undo.pop_all()

    def _scratch(self, parent: str) -> Path:
        name = tempfile.mkdtemp(prefix="rt-", dir=parent)
        self.callback(shutil.rmtree, name, ignore_errors=True)
        return Path(name)

    def serve(self, alias: str, address: str, gpus: int = 0) -> Server:
        """Starts an sshd that the user has logged in to before."""
        with contextlib.ExitStack() as stack:
            stack.callback(os.environ.__setitem__, "PATH", os.environ["PATH"])
            os.environ["PATH"] = PATH
            server = self.servers[alias] = self.enter_context(sshd(address=address, gpus=gpus))
        (server.folder / "known_hosts").write_text(f"[{address}]:{server.port} {server.host_key}\n")
        with self.ssh_config.open("a") as file:
            file.write(server.block(alias))
        return server

    def unplugged(self) -> contextlib.AbstractContextManager[None]:
        return network.unplugged([server.address for server in self.servers.values()])

    def start(self, argv: Sequence[str]) -> None:
        """Types a command. `typed` is when, on the clock that trials read."""
        self._log = self.folder / "output"
        with self._log.open("w") as log:
            self.typed = time.time()
            self.process = subprocess.Popen(
                argv,
                cwd=self.code,
                env=self.environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def until(self, condition: Callable[[], T], patience: float = 120, every: float = 0.1) -> T:
        """The first true value of `condition`, unless the command ends or takes too long."""
        deadline = time.monotonic() + patience
        while True:
            status = self.process.poll()
            if value := condition():
                return value
            if status is not None:
                raise self._failure(f"it ended too soon, with status {status}")
            if time.monotonic() > deadline:
                raise self._failure(f"it took over {patience:.0f} s")
            if psutil.virtual_memory().available < _LEAST_MEMORY:
                raise self._failure("this computer ran short of memory")
            time.sleep(every)

    def finish(self, patience: float = 120) -> None:
        self.until(lambda: self.process.poll() is not None, patience)
        if self.process.returncode:
            raise self._failure(f"it ended with status {self.process.returncode}")

    def _failure(self, what: str) -> Unmeasured:
        said = self._log.read_text(errors="replace").strip()[-1500:]
        return Unmeasured(f"{what}:\n{said}" if said else what)

    def lines(self, name: str = "clock") -> list[str]:
        """The whole lines that trials have written into a file of the board."""
        path = self.board / name
        return path.read_text().split("\n")[:-1] if path.exists() else []

    def processes_on(self, alias: str) -> list[psutil.Process]:
        """What runs on a machine, apart from sshd."""
        place = os.readlink(f"/proc/{self.servers[alias].pid}/ns/net")
        found = []
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(OSError, psutil.Error):
                is_there = os.readlink(f"/proc/{process.pid}/ns/net") == place
                if is_there and not process.name().startswith("sshd"):
                    found.append(process)
        return found


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, where /proc/PID/stat counts in hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) gives


def _end_all() -> None:
    """As its namespace's first process, the benchmark is the ancestor of every daemon too."""
    while processes := psutil.Process().children(recursive=True):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
