"""An unfinished trial, its open attempt, and that attempt's part on each machine."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import attrs

from ..hosts.link import Message
from ..record.rows import AttemptRow, ReportRow, TrialRow
from ..scheduler import Place, Request
from .jobs import Call, Job
from .rereading import Reread
from .tally import Tally


@attrs.define(eq=False)
class Trial:
    row: TrialRow
    job: Job
    attempt: Attempt | None = None
    queued: bool = False  # the scheduler is looking for a slot for it
    lacks_metric: bool = False  # it succeeded, and gave no number that counts, not even NaN
    on_end: list[Callable[[], object]] = attrs.field(factory=list)  # once the journal has it
    on_report: Callable[[Trial, ReportRow], None] | None = None
    on_ask: Callable[[Attempt, Message], None] | None = None  # leads to `Attempts.answer`

    @property
    def call(self) -> Call:
        call: Call = self.row.call or self.job.spec.call or {}
        return call

    @property
    def request(self) -> Request:
        request = self.job.request
        return attrs.evolve(request, alone=True) if self.row.alone else request

    @property
    def has_ended(self) -> bool:
        return self.row.state not in ("waiting", "running")


@attrs.define(eq=False)
class Part:
    attempt: Attempt
    machine: str
    outcome: Message | None = None  # once its processes are gone
    complete: bool = False  # and all that it wrote is here


@attrs.define(eq=False)
class Attempt:
    trial: Trial
    row: AttemptRow
    tally: Tally
    booking: int | None = None
    parts: list[Part] = attrs.field(factory=list)  # rank 0's comes first
    first_artifacts: set[Path] = attrs.field(factory=set)  # no other part's may replace these
    stopping: str | None = None
    overdue: bool = False  # its machine counts as lost, and a slot elsewhere is being sought
    unsent: bool = False  # its machines have not been told to start it yet
    handed_over: bool = False
    partial_report: bytes = b""
    reports_offset: int = 0
    answer: bytes | None = None
    note: str | None = None
    reread: Reread | None = None  # once it has ended, if its row has `changed_keys`

    @property
    def key(self) -> str:
        return f"{self.row.trial}.{self.row.number}"

    @property
    def has_begun(self) -> bool:
        return self.row.started is not None

    @property
    def places(self) -> tuple[Place, ...]:
        return tuple(
            Place(each["machine"], tuple(each["uuids"]), each["cap"]) for each in self.row.places
        )
