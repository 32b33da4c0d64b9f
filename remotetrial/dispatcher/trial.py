"""A submitted trial, as its caller holds it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, Literal

from ..engine.trial import Trial
from ..errors import ConfigError
from ..model.results import Report, Result, State
from ..record import Reader
from . import markup, outcomes
from .notebook import live
from .session import Session
from .waiting import WaitTimeout


class Ticket:
    """What the API's own parts know of a submitted trial. Make it on the loop."""

    def __init__(self, session: Session, trial: Trial) -> None:
        self.session = session
        self.trial = trial
        self.over = session.owe()
        self._result: Result | None = None
        trial.on_end.append(self._ended)

    def _ended(self) -> None:
        row = self.trial.row
        self._result = row.to_result(self.session.engine.run.reader.intermediate(row))
        self.over.set()

    def record(self) -> Result:
        """Once it is `over`. Raises if the run ended before the trial did."""
        if self._result is None:
            raise self.session.end_error()
        return self._result

    def stop(self, state: State = "cancelled", reason: str | None = None) -> None:
        self.session.order(lambda engine: engine.trials.stop(self.trial, state, reason))

    def returned(self) -> Any:
        """Once it is `over`, returns or raises what its function did."""
        result, folder = self.record(), self.session.folder
        if result.state != "succeeded":
            raise outcomes.raised(folder, result)
        return outcomes.returned(folder, result)


def cancel_all(session: Session, tickets: Iterable[Ticket], reason: str) -> None:
    """In one turn of the loop, or a slot freed by one would go to the next."""

    def cancel() -> None:
        for ticket in tickets:
            ticket.stop("cancelled", reason)

    session.call(cancel)


class BaseTrial:
    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self._session = ticket.session
        self._row = ticket.trial.row
        self._result: Result | None = None

    @property
    def number(self) -> int:
        """Its number in the run, as events and the command give it."""
        return self._row.number

    @property
    def state(self) -> State:
        """`waiting`, `running`, `succeeded`, `failed` or `cancelled`."""
        return self._row.state

    @property
    def dir(self) -> Path:
        """Its folder on this computer, which holds its logs and `artifacts/`."""
        return self._session.folder.trial(self.number)

    @property
    def intermediate(self) -> tuple[Report, ...]:
        """What its latest attempt has reported so far."""
        with Reader(self._session.folder) as reader:
            return tuple(reader.intermediate(self._row))

    def done(self) -> bool:
        """Whether `result` has no need to wait."""
        return bool(self._ticket.over)

    def why(self) -> str:
        """Why it is not running. Empty if it is, or if it has ended."""
        return self._session.call(lambda: self._session.engine.status.why(self._ticket.trial))

    def logs(self, stream: Literal["stdout", "stderr"] | None = None) -> str:
        """What it has printed so far: one stream, or `stdout` followed by `stderr`."""
        if stream not in (None, "stdout", "stderr"):
            raise ConfigError(f"A trial has no stream {stream!r}. Ask for 'stdout' or 'stderr'.")
        data = b""
        for name in [stream] if stream else ["stdout", "stderr"]:
            with contextlib.suppress(FileNotFoundError):
                data += self._session.folder.stream(self.number, name).read_bytes()
        return data.decode(errors="replace")

    def _showing(self) -> contextlib.AbstractContextManager[Callable[[], None] | None]:
        return live(self._repr_html_, keep=False)

    def _outcome(self) -> Result:
        if not self._ticket.over:
            why = self.why()
            raise WaitTimeout(f"Trial {self.number} is still {self.state}{': ' * bool(why)}{why}")
        if self._result is None:
            result, folder = self._ticket.record(), self._session.folder
            if result.state != "succeeded":
                raise outcomes.failure(folder, result)
            self._result = outcomes.with_value(folder, result)
        return self._result

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.number}: {self.state}>"

    def _repr_html_(self) -> str:
        row, reports = self._row, self.intermediate
        facts = {
            "parameters": row.parameters,
            "value": row.value,
            "metrics": row.metrics,
            "machine": row.machine,
            "GPUs": ", ".join(map(str, row.gpus or ())),
            "why": self.why() or row.reason,
            "warnings": " ".join(row.warning_texts),
        }
        if reports and row.state == "running":
            facts[f"step {reports[-1].step}"] = reports[-1].metrics or reports[-1].value
        return markup.card(f"Trial {row.number}: {row.state}", markup.facts(facts))


class AsyncTrial(BaseTrial):
    """A trial of a `Dispatcher`. Awaiting it is the same as awaiting `result()`."""

    async def result(self, timeout: float | None = None) -> Result:
        """Waits for its end. Raises `TrialError` unless it succeeded.

        Past `timeout` seconds it raises `TimeoutError`. Then, and if the wait is cancelled, the
        trial goes on.
        """
        with self._showing() as tick:
            await self._ticket.over.wait(timeout, tick)
        return self._outcome()

    def __await__(self) -> Generator[Any, None, Result]:
        return self.result().__await__()

    def cancel(self) -> None:
        """Begins to end it, waiting or running. It does nothing to a trial that has ended."""
        self._ticket.stop()
