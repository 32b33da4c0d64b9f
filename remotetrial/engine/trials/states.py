"""A trial, its open attempt with that attempt's states, and its part on each machine."""

from __future__ import annotations

import enum
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from ...model.results import Result
from ...record.rows import AttemptRow, ReportRow, TrialRow
from ...runner.protocol import Begun, Outcome, StopCause
from ...scheduler import Place, Request
from ..groups import Call, Group
from .rereading import Reread
from .tally import Tally


class Phase(enum.Enum):
    """The states of an attempt."""

    UNSENT = enum.auto()  # its machines have not been told to start it
    SENT = enum.auto()  # they were told, and have not yet said on this link that it began
    RUNNING = enum.auto()  # until its processes are gone, and all that it wrote is here
    OVERDUE = enum.auto()  # its machine counts as lost, and a slot elsewhere is being sought
    OVER = enum.auto()  # what that means for its trial is being decided
    CLOSED = enum.auto()


class Step(enum.Enum):
    """What can happen to an attempt."""

    SEND = enum.auto()
    BEGIN = enum.auto()
    RETURN = enum.auto()  # it will not begin, and the next attempt takes its number
    LOSE = enum.auto()
    FIND = enum.auto()  # its machine is back before the trial started elsewhere
    END = enum.auto()  # each part has an outcome, and is complete or given up
    CLOSE = enum.auto()


STEPS: dict[Phase, dict[Step, Phase]] = {
    Phase.UNSENT: {Step.SEND: Phase.SENT, Step.RETURN: Phase.CLOSED},
    Phase.SENT: {
        Step.BEGIN: Phase.RUNNING,
        Step.RETURN: Phase.CLOSED,
        Step.LOSE: Phase.OVERDUE,
        Step.END: Phase.OVER,
    },
    Phase.RUNNING: {Step.BEGIN: Phase.RUNNING, Step.LOSE: Phase.OVERDUE, Step.END: Phase.OVER},
    Phase.OVERDUE: {Step.FIND: Phase.SENT, Step.END: Phase.OVER, Step.CLOSE: Phase.CLOSED},
    Phase.OVER: {Step.BEGIN: Phase.OVER, Step.CLOSE: Phase.CLOSED},
    Phase.CLOSED: {},
}


@attrs.frozen
class Refusal:
    """Why an attempt did not begin: a `machine`'s `trouble`, or an `error` that no try cures."""

    machine: str = ""
    trouble: str | None = None
    error: str | None = None
    lacks_files: bool = False  # the machine must be sent them again


@attrs.frozen
class Question:
    """What a function asked of the program that submitted it. `Engine.answer` replies."""

    trial: int
    attempt: int
    id: Any  # None if it waits for no answer
    message: Any


@attrs.define(eq=False)
class Trial:
    """A trial that has not ended."""

    row: TrialRow
    group: Group
    attempt: Attempt | None = None
    queued: bool = False  # the scheduler is looking for a slot for it
    home: str | None = None  # the machine on which an earlier attempt left files
    is_fresh: bool = False  # it has none yet, and those on `home` are its parent's
    room: Request | None = None  # what it asks for, if it may be larger than its group's others
    last: AttemptRow | None = None  # the latest that was closed
    lacks_metric: bool = False  # it succeeded, and gave no number that counts, not even NaN
    on_end: Callable[[Result], object] | None = None  # once the journal has it
    on_report: Callable[[Trial, ReportRow], None] | None = None
    on_ask: Callable[[Question], object] | None = None

    @property
    def call(self) -> Call:
        call: Call = self.row.call or self.group.spec.call or {}
        return call

    @property
    def source(self) -> int:
        """The trial whose folder on `home` it goes on from."""
        row = self.row
        return row.parent if self.is_fresh and row.parent is not None else row.number

    @property
    def request(self) -> Request:
        request = self.room or self.group.request
        return attrs.evolve(request, alone=True) if self.row.alone else request

    @property
    def has_ended(self) -> bool:
        return self.row.state not in ("waiting", "running")


@attrs.define(eq=False)
class Part:
    """An attempt's processes on one machine."""

    attempt: Attempt
    machine: str
    outcome: Outcome | None = None  # once its processes are gone
    is_fetching: bool = False  # its logs are here, and its artifacts are not
    complete: bool = False  # and all that it wrote is here


@attrs.define(eq=False)
class Attempt:
    """One try at running a trial."""

    trial: Trial
    row: AttemptRow
    tally: Tally
    phase: Phase = Phase.SENT
    booking: int | None = None
    reserved_mib: int = 0  # on each of its GPUs
    parts: list[Part] = attrs.field(factory=list)  # rank 0's comes first
    first_artifacts: set[Path] = attrs.field(factory=set)  # no other part's may replace these
    stopping: StopCause | None = None
    refusal: Refusal = Refusal()
    partial_report: bytes = b""
    reports_offset: int = 0
    answer: bytes | None = None
    note: str | None = None
    carried: set[tuple[str | None, int]] | None = None  # sources and steps of earlier reports
    by_itself: bool = False  # its machine began it with no dispatcher
    guess: dict[str, Any] | None = None  # the parameters that it ran with then, if a guess
    retries: list[Begun] = attrs.field(factory=list)  # that its machine has begun by itself
    heard_late: float = 0.0  # the seconds from its end until we heard of that
    reread: Reread | None = None  # once it has ended, if its row has `changed_keys`

    def take(self, step: Step) -> None:
        if step not in STEPS[self.phase]:
            raise ValueError(f"attempt {self.key} is {self.phase.name}, and cannot {step.name}")
        self.phase = STEPS[self.phase][step]

    @property
    def is_over(self) -> bool:
        return self.phase in (Phase.OVER, Phase.CLOSED)

    @property
    def outcomes(self) -> list[Outcome]:
        """Once it is over, each part has one."""
        return [part.outcome for part in self.parts if part.outcome]

    @property
    def key(self) -> str:
        return f"{self.row.trial}.{self.row.number}"

    @property
    def has_begun(self) -> bool:
        return self.row.started is not None

    @property
    def places(self) -> tuple[Place, ...]:
        """Where its trial runs now."""
        if self.retries:
            last = self.retries[-1]
            return (Place(self.parts[0].machine, tuple(last.get("gpus", ())), last.get("cap")),)
        return tuple(
            Place(each["machine"], tuple(each["uuids"]), each["cap"]) for each in self.row.places
        )
