"""How a live run stands at one moment, as the engine tells it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import attrs

from ..errors import Error

Use: TypeAlias = Literal["ours", "others", "free", "barred"]


@attrs.frozen
class GpuStatus:
    index: int
    use: Use
    who: str


@attrs.frozen
class MachineStatus:
    name: str
    state: str = "up"
    reason: str | None = None
    gpus: Sequence[GpuStatus] = ()
    trials: int = 0
    is_login: bool = False  # of a Slurm cluster


@attrs.frozen(kw_only=True)
class TrialStatus:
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
class SearchStatus:
    name: str | None
    counts: Counter[str]  # of ended trials, by state
    total: int | None  # how many trials there will be, if that is known
    elapsed: float
    duration: float | None
    best: TrialStatus | None
    is_done: bool
    gave_up: bool  # it stopped early, because its trials all failed or gave no value
    error: Error | None


@attrs.frozen(kw_only=True)
class Status:
    search: SearchStatus | None  # the latest
    machines: Sequence[MachineStatus]
    running: Sequence[TrialStatus]
    waiting: str  # why trials wait, as of the last second. Empty if they are about to start.
    has_attempts: bool  # some trial runs, or is on its way to a machine
    is_stopping: bool


class Observed(Protocol):
    """What a display asks of a run: of its engine, or of its journal."""

    id: str

    def status(self) -> Status: ...

    def search_status(self) -> SearchStatus | None: ...
