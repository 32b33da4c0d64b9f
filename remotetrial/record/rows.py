"""The journal's rows. Each field is a column. Times are Unix seconds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

import attrs

from ..model.points import Standing
from ..model.ranking import Goal, is_scored
from ..model.results import Report, Result, State
from ..model.status import TrialStatus

if TYPE_CHECKING:
    from ..runner.protocol import Origin

JSON = {"json": True}


def likeness(reason: str | None) -> str:
    """The same for two failures that differ only in their numbers, apart from the exit status."""
    return re.sub(r"(?<!exit status )\b\d[\d.]*(e[-+]?\d+)?", "0", reason or "")


def gist(warning: str) -> str:
    """The same for two warnings that differ only in their numbers and in what they quote."""
    return re.sub(r"'.*'|\".*\"|\S*tfevents\S*|[-+]?\d[\d.,]*(e[-+]?\d+)?", "", warning)


class Objective(TypedDict):
    goal: Goal | None
    metric: str | None


class StoredGroup(TypedDict):
    """A row of the table `jobs`. See `GroupSpec` for the meanings."""

    config: dict[str, Any]  # its settings, as `config.dump` writes them
    search: Objective | None
    snapshot: dict[str, Any] | None
    program: str | None
    function: bool
    python: str | None
    transient: bool
    call: Mapping[str, Any] | None
    study: NotRequired[tuple[str, Goal] | None]
    job: NotRequired[str | None]
    objective: NotRequired[tuple[Goal | None, str | None] | None]
    start_from: NotRequired[str | None]


@attrs.define(eq=False)
class TrialRow:
    number: int
    group: int = attrs.field(metadata={"column": "job"})
    parameters: Mapping[str, Any] = attrs.field(metadata=JSON)
    point: int | None = None  # its index in a search
    memo: Any = attrs.field(default=None, metadata=JSON)  # the sampler's own notes
    call: Any = attrs.field(default=None, metadata=JSON)  # a function's own arguments
    state: State = "waiting"
    value: Any = attrs.field(default=None, metadata=JSON)
    metrics: Mapping[str, Any] | None = attrs.field(default=None, metadata=JSON)
    machine: str | None = None
    gpus: list[int | str] | None = attrs.field(default=None, metadata=JSON)
    gpu_model: str | None = None
    peak_mib: int | None = None
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    reason: str | None = None
    rank: int = 0  # whose log tells why it failed
    attempts: int = 0
    failures: int = 0  # the attempts that count against `retries`
    losses: int = 0  # the attempts that vanished with their machine's processes
    alone: bool = False  # it ran out of memory on a shared GPU
    stop: Literal["pruned", "cancelled"] | None = None  # once that was asked for
    warnings: list[list[str]] | None = attrs.field(default=None, metadata=JSON)  # source and text
    parent: int | None = attrs.field(default=None, metadata=JSON)

    @property
    def warning_texts(self) -> list[str]:
        return [text for _, text in self.warnings or ()]

    def to_result(self, intermediate: Iterable[Report]) -> Result:
        return Result(
            id=str(self.number),
            number=self.number,
            state=self.state,
            parameters=self.parameters,
            value=self.value,
            metrics=self.metrics or {},
            intermediate=tuple(intermediate),
            machine=self.machine,
            gpus=tuple(self.gpus or ()),
            gpu_model=self.gpu_model,
            peak_gpu_memory_mib=self.peak_mib,
            started=None if self.started is None else datetime.fromtimestamp(self.started, UTC),
            ended=None if self.ended is None else datetime.fromtimestamp(self.ended, UTC),
            exit_code=self.exit_code,
            attempts=self.attempts,
            reason=self.reason,
            warnings=self.warning_texts,
            parent=self.parent,
        )


class StoredPlace(TypedDict):
    """An attempt's share of one machine."""

    machine: str
    uuids: list[str]
    gpus: list[int | str]  # as in a result
    model: str | None
    cap: int | None
    has_outputs: NotRequired[bool]  # it left files there, which a further attempt may need
    was_deleted: NotRequired[bool]  # its output folder, by the search
    ahead: NotRequired[bool]  # it is queued there, behind a trial whose slot it will take
    ran: NotRequired[Origin]  # once it has ended, if its command began
    outputs: NotRequired[list[str]]  # of a job: the first names in its output folder


@attrs.define(eq=False)
class AttemptRow:
    trial: int
    number: int
    places: list[StoredPlace] = attrs.field(metadata=JSON)
    started: float | None = None
    ended: float | None = None
    outcome: str | None = None  # a trial's state, `lost` or `interrupted`; None while it is open
    # The keys for reading values that `resume` has changed since it began, with their old values.
    changed_keys: dict[str, Any] | None = attrs.field(default=None, metadata=JSON)


@attrs.define(eq=False)
class ReserveRow:
    """An attempt that a machine may start by itself. Nothing else counts it until it has."""

    number: int  # of its trial
    group: int = attrs.field(metadata={"column": "job"})
    attempt: int = 1
    machine: str | None = None
    is_spare: bool = False  # its trial does not exist yet, so the next two fields describe it
    point: int | None = None  # None where the parameters are only a guess
    parameters: Mapping[str, Any] | None = attrs.field(default=None, metadata=JSON)
    changed_keys: dict[str, Any] | None = attrs.field(default=None, metadata=JSON)  # as above

    @property
    def key(self) -> str:
        return f"{self.number}.{self.attempt}"


@attrs.define(eq=False)
class ReportRow:
    trial: int
    attempt: int
    position: int  # where it ends in the attempt's stream; negative if an earlier one made it
    step: int
    value: Any = attrs.field(metadata=JSON)
    metrics: Mapping[str, Any] | None = attrs.field(metadata=JSON)
    final: bool = False
    source: str | None = None  # `call`, `rank`, `log`, `file` or `events`; None in format 1

    def to_report(self) -> Report:
        return Report(self.step, self.value, self.metrics or {})


def warnings_of(point: Standing[TrialRow]) -> list[str]:
    """Every reason to doubt a point's value: the repeats that it lacks, and each one's own."""
    texts = (text for row in point.trials if is_scored(row) for text in row.warning_texts)
    return list(dict.fromkeys(filter(None, [point.shortfall(), *texts])))


def status_of(point: Standing[TrialRow]) -> TrialStatus:
    """A point under the number of its median trial."""
    return TrialStatus(
        number=point.median.number,
        parameters=point.parameters,
        value=point.value,
        warnings=warnings_of(point),
    )
