"""What the view shows at one moment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

Use: TypeAlias = Literal["ours", "others", "free", "barred"]


@attrs.frozen
class GpuUse:
    index: int
    use: Use
    who: str


@attrs.frozen
class MachineUse:
    name: str
    state: str = "up"
    reason: str | None = None
    gpus: Sequence[GpuUse] = ()
    trials: int = 0
    is_login: bool = False  # of a Slurm cluster


@attrs.frozen(kw_only=True)
class TrialNews:
    number: int
    parameters: Mapping[str, Any]
    machine: str = ""
    gpus: Sequence[int | str] = ()
    seconds: float = 0.0
    step: int | None = None
    value: Any = None
    reason: str = ""
    warnings: Sequence[str] = ()


@attrs.frozen(kw_only=True)
class Scene:
    title: str
    counts: Mapping[str, int]  # of ended trials, by state
    total: int | None
    elapsed: float
    left: float | None = None
    duration: float | None = None
    stopping: bool = False
    best: TrialNews | None = None
    machines: Sequence[MachineUse] = ()
    running: Sequence[TrialNews] = ()
    waiting: str = ""
    failure: TrialNews | None = None
