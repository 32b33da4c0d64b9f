"""Trials behind the standard library's `Executor`."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ..config.settings import TrialSettings
from ..errors import ConfigError, Error
from .parameters import for_record
from .pickling import Invocation
from .planner import Planner
from .session import Session
from .trials import Submission

P = ParamSpec("P")
T = TypeVar("T")


class ExecutorError(Error, RuntimeError):
    """An executor was used after its end, or in a way that would never return."""


class TrialFuture(concurrent.futures.Future[Any]):
    """A trial as a future, running from the moment the trial starts. Make it on the loop."""

    def __init__(self, submission: Submission) -> None:
        super().__init__()
        self._submission = submission
        self._withdrawn = False
        session = submission.session
        session.callbacks.start()
        session.on_start[submission.row.number] = self._begin
        submission.over.then(self._ended)

    def _begin(self) -> None:
        self.set_running_or_notify_cancel()

    def _ended(self) -> None:
        session = self._submission.session
        if session.on_start.pop(self._submission.row.number, None) and not self._withdrawn:
            self._begin()
        session.callbacks.post(self._resolve)

    def _resolve(self) -> None:
        if self._withdrawn:
            super().cancel()
            self.set_running_or_notify_cancel()  # only this shows it to `wait`
            return
        try:
            value = self._submission.returned()
        except Exception as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    def cancel(self) -> bool:
        return self._submission.session.call(self._withdraw) and super().cancel()

    def _withdraw(self) -> bool:
        """On the loop, so that a trial cannot start between the look and the stop."""
        submission = self._submission
        if not submission.over and submission.session.engine.is_untouched(submission.row.number):
            self._withdrawn = True
            self._submission.stop()
        return self._withdrawn

    def result(self, timeout: float | None = None) -> Any:
        self._check_can_block()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._check_can_block()
        return super().exception(timeout)

    def _check_can_block(self) -> None:
        session = self._submission.session
        if session.callbacks.is_own_thread and not self.done():
            raise ExecutorError(
                "A future's callback cannot wait for another future, since one thread resolves "
                "them all. Use `add_done_callback` on that one too."
            )
        if session.is_own_thread and not self.done():
            raise ExecutorError(
                "Blocking here would stop the loop that runs the trials. Await "
                "`asyncio.wrap_future(future)`, or use a `Pool`."
            )


class TrialExecutor(concurrent.futures.Executor):
    """An executor that runs each call as a trial."""

    def __init__(self, session: Session, planner: Planner, settings: TrialSettings) -> None:
        self._session = session
        self._planner = planner
        self._settings = settings
        self._lock = threading.Lock()
        self._pending: set[TrialFuture] = set()
        self._is_shut = False

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        self._check_open()
        if not callable(fn):
            raise ConfigError(f"An executor runs functions, and {fn!r} is none.")
        named = {**{f"arg{index}": value for index, value in enumerate(args)}, **kwargs}
        invocation = Invocation(fn, args, kwargs, wants_error=True)
        task = self._planner.function(invocation, for_record(named), self._settings)

        def start() -> TrialFuture:
            with self._lock:
                self._check_open()
                self._pending.add(future := TrialFuture(Submission(self._session, task)))
            future.add_done_callback(lambda _: self._pending.discard(future))
            return future

        return self._session.call(start)

    def _check_open(self) -> None:
        if self._is_shut or self._session.engine.is_halted:
            raise ExecutorError("cannot schedule new futures after shutdown")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """The pool stays open."""
        with self._lock:
            self._is_shut = True
            pending = self._pending.copy()
        if cancel_futures:  # all in one turn, or a freed slot would go to the next
            self._session.call(lambda: [each._withdraw() for each in pending])
            for future in pending:
                future.cancel()
        if wait:
            for future in pending:
                future._check_can_block()
            concurrent.futures.wait([each for each in pending if not each.done()])
