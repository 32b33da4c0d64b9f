"""How to reach one machine, and how much of it to use."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

LOCAL = "local"
DEFAULT_WORK_DIR = "~/.cache/remotetrial"


@attrs.frozen(kw_only=True)
class Slurm:
    """The allocations to ask a Slurm login node for."""

    partition: str | None = None
    account: str | None = None
    time: str | None = None
    gpus_per_job: int | None = None
    cpus_per_job: int | None = None
    max_jobs: int = 1
    options: tuple[str, ...] = ()


@attrs.frozen
class Machine:
    """A machine to run trials on. The keywords are the machine keys of a config file.

    `host` is `local`, an SSH alias, or `user@host:port`. Values are checked when the machine
    is given to a `Pool` or a `Dispatcher`.
    """

    host: str = LOCAL
    user: str | None = attrs.field(default=None, kw_only=True)
    port: int | None = attrs.field(default=None, kw_only=True)
    key_file: str | os.PathLike[str] | None = attrs.field(default=None, kw_only=True)
    passphrase: str | None = attrs.field(default=None, kw_only=True, repr=False)
    password: str | None = attrs.field(default=None, kw_only=True, repr=False)
    trials_per_gpu: int | None = attrs.field(default=None, kw_only=True)
    use_active_gpu: bool | None = attrs.field(default=None, kw_only=True)
    gpu_indices: Sequence[int] | None = attrs.field(default=None, kw_only=True)
    slots: int | None = attrs.field(default=None, kw_only=True)
    leave_free: int = attrs.field(default=0, kw_only=True)
    path: str | None = attrs.field(default=None, kw_only=True)
    setup: str | None = attrs.field(default=None, kw_only=True)
    env: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False, hash=False)
    python: str | None = attrs.field(default=None, kw_only=True)
    cwd: str | None = attrs.field(default=None, kw_only=True)
    work_dir: str = attrs.field(default=DEFAULT_WORK_DIR, kw_only=True)
    transport: Literal["asyncssh", "openssh"] = attrs.field(default="asyncssh", kw_only=True)
    slurm: Slurm | Mapping[str, Any] | None = attrs.field(default=None, kw_only=True, hash=False)
    container: Literal["docker", "podman", "apptainer"] | None = attrs.field(
        default=None, kw_only=True
    )

    @property
    def name(self) -> str:
        """What messages and results call this machine: `host`, with user and port if given."""
        name = self.host
        if self.port not in (None, 22):
            name = f"[{name}]:{self.port}" if ":" in name else f"{name}:{self.port}"
        return f"{self.user}@{name}" if self.user else name
