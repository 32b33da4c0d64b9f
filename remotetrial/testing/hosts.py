"""SSH hosts on loopback, each with its own home, temporary folder and simulated GPUs."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import select
import shutil
import site
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import system
from ..errors import ConfigError, MachineError
from ..model.machine import Machine
from ..transport import refuse_simulation
from .gpus import SimulatedGpus

_DEADLINE = 60.0
_LONGEST_TMP = 24  # Sockets are made below it, and their paths may hold only about 100 bytes.
_INHERITED = ("LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYENV_ROOT", "PYENV_VERSION", "TZ")


@contextlib.contextmanager
def simulated_hosts(
    count: int, gpus: int = 2, *, memory_mib: int = 24576, env: Mapping[str, str] | None = None
) -> Iterator[list[Machine]]:
    """Starts `count` SSH hosts on 127.0.0.1, with `gpus` simulated GPUs each, and yields them.

    Commands run as the calling user. As over real SSH they get few variables: the caller's
    `PATH`, and whatever `env` adds. Leaving the block ends them all and removes their files.
    """
    refuse_simulation()
    with (
        tempfile.TemporaryDirectory(prefix="rt-", dir=_tmp(), ignore_cleanup_errors=True) as name,
        _serve(Path(name), Path(name), count, gpus, memory_mib, env or {}) as machines,
    ):
        yield machines


@contextlib.contextmanager
def hosts_in(folder: Path, count: int, gpus: int) -> Iterator[list[Machine]]:
    """Hosts that the same `folder` starts again, with their files, GPUs and, if free, ports.

    If the caller is killed their commands live on, and the next caller finds them there.
    """
    refuse_simulation()
    folder = Path(os.path.abspath(folder))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "in-use").open("a") as lock:
        system.lock(lock.fileno(), shared=True, wait=True)
        scratch = _scratch_of(folder)
        try:
            with _serve(folder, scratch, count, gpus, 24576, {}) as machines:
                yield machines
        finally:
            with contextlib.suppress(BlockingIOError):  # The last one out removes it.
                system.lock(lock.fileno())
                shutil.rmtree(scratch, ignore_errors=True)


def _tmp() -> str:
    usual = tempfile.gettempdir()
    return usual if len(usual) <= _LONGEST_TMP else "/tmp"


def _scratch_of(folder: Path) -> Path:
    """A private folder with a short path: the one used last time, if it is still ours."""
    note = folder / "scratch"
    with contextlib.suppress(OSError):
        scratch = Path(note.read_text())
        found = scratch.lstat()
        private = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
        if private and scratch.name.startswith("rt-"):
            return scratch
    scratch = Path(tempfile.mkdtemp(prefix="rt-", dir=_tmp()))
    note.write_text(str(scratch))
    return scratch


@contextlib.contextmanager
def _serve(
    folder: Path, scratch: Path, count: int, gpus: int, memory_mib: int, env: Mapping[str, str]
) -> Iterator[list[Machine]]:
    if count < 1 or gpus < 0:
        raise ConfigError(
            f"cannot simulate {count} hosts with {gpus} GPUs each. Ask for at least one host, "
            "and for 0 or more GPUs."
        )
    # A process of its own keeps the servers' work out of the caller's interpreter.
    import_path = [*filter(None, sys.path), str(Path(__file__).parents[2])]
    server = subprocess.Popen(
        [sys.executable, "-P", "-W", "ignore", "-m", f"{__package__}.server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(import_path)},
        start_new_session=True,
    )
    try:
        hosts = [folder / f"host{number}" for number in range(count)]
        environments = [
            {**_prepare(host, scratch / str(number), gpus, memory_mib), **env}
            for number, host in enumerate(hosts)
        ]
        plan = {"folder": str(folder), "environments": environments, "lasting": folder != scratch}
        ports = _ask(server, plan)
        yield [
            Machine("127.0.0.1", port=port, key_file=str(folder / "key"), work_dir=f"{host}/work")
            for host, port in zip(hosts, ports, strict=True)
        ]
    finally:
        try:
            server.communicate(b"stop\n", timeout=_DEADLINE)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _prepare(host: Path, tmp: Path, gpus: int, memory_mib: int) -> dict[str, str]:
    """Makes one host's folders, and returns the environment of its commands."""
    for folder in (host / "home", tmp):
        folder.mkdir(parents=True, exist_ok=True)
    path = os.environ.get("PATH", os.defpath)
    if gpus:
        path = f"{SimulatedGpus(host / 'gpus', gpus, memory_mib).bin}{os.pathsep}{path}"
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        environment["USER"] = environment["LOGNAME"] = getpass.getuser()
    return environment | {
        "HOME": str(host / "home"),
        "TMPDIR": str(tmp),
        "PATH": path,
        "SHELL": "/bin/sh",
        "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` went to the real home.
    }


def _ask(server: subprocess.Popen[bytes], plan: Mapping[str, Any]) -> list[int]:
    assert server.stdin and server.stdout
    answer = {"error": "their process did not answer"}
    with contextlib.suppress(BrokenPipeError, ValueError):
        server.stdin.write(json.dumps(plan).encode() + b"\n")
        server.stdin.flush()
        poll = select.poll()
        poll.register(server.stdout, select.POLLIN)
        if poll.poll(_DEADLINE * 1000):
            answer = json.loads(server.stdout.readline())
    if isinstance(answer, list):
        return answer
    raise MachineError(f"the simulated hosts did not start: {answer['error']}.")
