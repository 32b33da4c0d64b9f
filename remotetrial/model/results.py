"""What a run tells its user: results, reports and events."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, TypeAlias

import attrs

State: TypeAlias = Literal["waiting", "running", "succeeded", "failed", "pruned", "cancelled"]


@attrs.frozen
class Report:
    """One intermediate report. `value` is the number that counts, `metrics` all that was sent."""

    step: int
    value: float | None
    metrics: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Result:
    """A trial's record, with the fields of an `export` row.

    `value` is the trial's metric or, for a function, what it returned. Times are in UTC.
    """

    id: str
    number: int
    state: State
    parameters: Mapping[str, Any]
    value: Any = None
    metrics: Mapping[str, Any] = attrs.field(factory=dict)
    intermediate: tuple[Report, ...] = ()
    machine: str | None = None
    gpus: tuple[int | str, ...] = ()  # indices as `nvidia-smi` gives them; UUIDs for MIG
    gpu_model: str | None = None
    peak_gpu_memory_mib: int | None = None
    started: datetime | None = None
    ended: datetime | None = None
    exit_code: int | None = None
    attempts: int = 0
    reason: str | None = None
    warnings: list[str] = attrs.field(factory=list)  # each a reason to doubt this result
    parent: int | None = None  # the trial whose output folder it began with


@attrs.frozen(kw_only=True)
class PointResult:
    """One set of parameters, with the fields of a `results` row.

    Under `repeat`, `value` and `metrics` are means, and `std` is the sample standard deviation.
    `pareto` is None unless `goal` has several objectives.
    """

    run: str
    trials: list[int]  # their numbers, those that failed included
    parameters: Mapping[str, Any]
    value: float
    std: float | None
    metrics: Mapping[str, Any]
    pareto: bool | None
    warnings: list[str]


@attrs.frozen(kw_only=True)
class Event:
    """Something that happened in a run. More kinds may be added.

    | `kind` | Carries |
    |---|---|
    | `started`, `retrying` | `trial`, `machine` |
    | `report` | `trial`, `report` |
    | `ended` | `trial`, `result` |
    | `waiting`, `notice` | `message` |
    | `machine` | `machine`, `message` |
    """

    kind: str
    message: str = ""
    trial: int | None = None
    machine: str | None = None
    report: Report | None = None
    result: Result | None = None
