"""What a user of each tool would type to run the same trials on the machine `gpu0`."""

from __future__ import annotations

import functools
import json
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from . import network
from .lab import PATH, Lab
from .results import US, Absent

NUMBER = "{{n}}"
"""In a program's arguments, each trial's own number."""

_DRIVERS = Path(__file__).with_name("drivers")


@attrs.frozen
class Work:
    """`count` runs of one program. With `then_idle`, the tool stays up and touches that file."""

    argv: Sequence[str]
    count: int
    slots: int
    then_idle: str | None = None


Contender: TypeAlias = Callable[[Lab, Work], list[str]]


def xargs(lab: Lab, work: Work, *, shell: bool = False) -> list[str]:
    """On this side of the network, with nothing to record: the limit."""
    argv = ["sh", "-c", shlex.join(work.argv)] if shell else work.argv
    return ["xargs", f"-P{work.slots}", "-a", _numbers(lab, work), f"-I{NUMBER}", *argv]


def _numbers(lab: Lab, work: Work) -> str:
    path = lab.folder / "numbers"
    path.write_text("".join(f"{number}\n" for number in range(work.count)))
    return str(path)


def ours(lab: Lab, work: Work, transport: str = "asyncssh", **keys: Any) -> list[str]:
    config = {
        "command": shlex.join(work.argv),
        "gpus": 0,
        "space": {"n": {"int": [0, work.count - 1]}},
        "search": "grid",
        "trials": work.count,
        "slots": work.slots,
        "machines": [{"host": alias, "transport": transport} for alias in lab.servers],
        **keys,
    }
    (lab.code / "config.yml").write_text(json.dumps(config))
    return ["remotetrial", "run", "config.yml"]


def our_pool(lab: Lab, work: Work) -> list[str]:
    return ["python", str(_DRIVERS / "with_remotetrial.py"), json.dumps(attrs.asdict(work))]


def parallel(lab: Lab, work: Work) -> list[str]:
    if not shutil.which("parallel", path=PATH):
        raise Absent("install the system's package `parallel`")
    sharing = f"-oControlMaster=auto -oControlPath={lab.folder}/master -oControlPersist=60"
    login = ["--ssh", f"ssh -F {lab.ssh_config} {sharing}", "--sshlogin", f"{work.slots}/gpu0"]
    line = shlex.join(work.argv).replace(NUMBER, "{#}")
    return ["parallel", *login, "-a", _numbers(lab, work), "-N0", line]


def _peer(home: Path, package: str, lab: Lab, work: Work) -> list[str]:
    if not any(home.glob(f"lib/python*/site-packages/{package}")):
        raise Absent(f"run `benchmarks/install-peers.sh {home}`")
    if package == "dask":  # SSHCluster logs in to the scheduler's machine too
        lab.serve("near", network.NEAR)
    setting = {
        **attrs.asdict(work),
        "near": network.NEAR,
        "far": lab.servers["gpu0"].address,
        "ssh_config": str(lab.ssh_config),
        "folder": str(lab.folder),
    }
    return [str(home / "bin/python"), str(_DRIVERS / f"with_{package}.py"), json.dumps(setting)]


def clusters(home: Path) -> dict[str, Contender]:
    """The peers that keep a process on each machine. `home` is where they are installed."""
    names = ("Dask", "Ray", "HyperQueue")
    return {name: functools.partial(_peer, home, name.lower()) for name in names}


def peers(home: Path) -> dict[str, Contender]:
    return {"GNU parallel": parallel, **clusters(home)}


ON_GPUS: dict[str, Contender] = {f"{US}, simulated GPUs": functools.partial(ours, gpus=1)}
