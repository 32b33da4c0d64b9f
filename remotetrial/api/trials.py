"""A submitted trial, as its caller holds it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, Literal

from ..engine import Question
from ..errors import ConfigError
from ..model.results import Report, Result, State
from ..record import Reader
from . import markup, outcomes
from .display import live
from .planner import Task
from .session import Session
from .threads import STOP_PATIENCE, WaitTimeout


class Submission:
    """Submits a trial, and holds its end for the API's own classes. Make it on the loop."""

    def __init__(
        self, session: Session, task: Task, on_ask: Callable[[Question], object] | None = None
    ) -> None:
        self.session = session
        self._result: Result | None = None
        self.row = session.engine.submit(task.spec, task.call, task.parameters, self._ended, on_ask)
        self.over = session.owe()

    def _ended(self, result: Result) -> None:
        self._result = result
        self.over.set()

    def record(self) -> Result:
        """Once it is `over`. Raises if the run ended before the trial did."""
        if self._result is None:
            raise self.session.engine.end_error()
        return self._result

    def stop(
        self, state: Literal["pruned", "cancelled"] = "cancelled", reason: str | None = None
    ) -> None:
        self.session.order(lambda engine: engine.stop_trial(self.row.number, state, reason))

    def returned(self) -> Any:
        """Once it is `over`, returns or raises what its function did."""
        result, folder = self.record(), self.session.folder
        if result.state != "succeeded":
            raise outcomes.raised(folder, result)
        return outcomes.returned(folder, result)


def submit(session: Session, task: Task) -> Submission:
    """From any thread."""
    return session.call(lambda: Submission(session, task))


def cancel_all(session: Session, submissions: Iterable[Submission], reason: str) -> None:
    """In one turn of the loop, or a slot freed by one would go to the next."""

    def cancel() -> None:
        for submission in submissions:
            submission.stop("cancelled", reason)

    session.call(cancel)


class BaseTrial:
    """What `Trial` and `AsyncTrial` share."""

    def __init__(self, submission: Submission) -> None:
        self._submission = submission
        self._session = submission.session
        self._row = submission.row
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
        return bool(self._submission.over)

    def why(self) -> str:
        """Why it is not running. Empty if it is, or if it has ended."""
        return self._session.call(lambda: self._session.engine.why(self.number))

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
        if not self._submission.over:
            why = self.why()
            raise WaitTimeout(f"Trial {self.number} is still {self.state}{': ' * bool(why)}{why}")
        if self._result is None:
            result, folder = self._submission.record(), self._session.folder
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
            await self._submission.over.wait(timeout, tick)
        return self._outcome()

    def __await__(self) -> Generator[Any, None, Result]:
        return self.result().__await__()

    def cancel(self) -> None:
        """Begins to end it, waiting or running. It does nothing to a trial that has ended."""
        self._submission.stop()


class Trial(BaseTrial):
    """A trial of a `Pool`."""

    def result(self, timeout: float | None = None) -> Result:
        """Waits for its end. Raises `TrialError` unless it succeeded.

        Past `timeout` seconds it raises `TimeoutError`. Then, and after an interrupt, the trial
        goes on.
        """
        try:
            with self._showing() as tick:
                self._submission.over.block(timeout, tick)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The trial goes on while its pool is open. `cancel()` ends it.")
            raise interrupt.with_traceback(None) from None
        return self._outcome()

    def cancel(self) -> None:
        """Ends it, waiting or running, and gives its processes up to 15 seconds to go."""
        self._submission.stop()
        self._submission.over.block(STOP_PATIENCE)
