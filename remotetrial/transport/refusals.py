"""Windows can drive machines, and cannot be one. Each refusal names the way through WSL."""

from __future__ import annotations

from collections.abc import Iterable

from .. import system
from ..errors import ConfigError
from ..model.machine import LOCAL, Machine

_IN_WSL = "run remotetrial inside WSL: `wsl --install` sets that up."
NO_LOCAL = (
    "Trials cannot run on Windows, so this computer (`local`, the default machine) cannot take "
    f"them. Name Linux machines in `machines` or `--on`. To use this computer's GPU, {_IN_WSL}"
)
WINDOWS_HOST = "it runs Windows, which cannot run trials. Use an SSH server inside WSL instead."


def refuse_local(machines: Iterable[Machine]) -> None:
    if not system.CAN_RUN_TRIALS and any(each.host == LOCAL for each in machines):
        raise ConfigError(NO_LOCAL)


def refuse_simulation() -> None:
    if not system.CAN_RUN_TRIALS:
        raise ConfigError(
            f"Simulated machines run trials on this computer, which Windows cannot do. "
            f"For them, {_IN_WSL}"
        )
