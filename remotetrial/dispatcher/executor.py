"""Trials behind the standard library's `Executor`."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ..errors import ConfigError, Error
from ..model.settings import TrialSettings
from .parameters import for_record
from .pickling import Invocation
from .trial import Ticket

if TYPE_CHECKING:
    from .desk import Desk

P = ParamSpec("P")
T = TypeVar("T")


class ExecutorError(Error, RuntimeError):
    """An executor was used after its end, or in a way that would never return."""


class TrialFuture(concurrent.futures.Future[Any]):
    """Make it on the loop. It is running from the moment its trial starts."""

    def __init__(self, ticket: Ticket) -> None:
        super().__init__()
        self._ticket = ticket
        self._withdrawn = False
        session = ticket.session
        session.courier.start()
        session.on_start[ticket.trial.row.number] = self._begin
        ticket.over.then(self._ended)

    def _begin(self) -> None:
        self.set_running_or_notify_cancel()

    def _ended(self) -> None:
        session = self._ticket.session
        if session.on_start.pop(self._ticket.trial.row.number, None) and not self._withdrawn:
            self._begin()
        session.courier.post(self._resolve)

    def _resolve(self) -> None:
        if self._withdrawn:
            super().cancel()
            self.set_running_or_notify_cancel()  # only this shows it to `wait`
            return
        try:
            value = self._ticket.returned()
        except Exception as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    def cancel(self) -> bool:
        return self._ticket.session.call(self._withdraw) and super().cancel()

    def _withdraw(self) -> bool:
        """On the loop, so that a trial cannot start between the look and the stop."""
        trial = self._ticket.trial
        if not (trial.attempt or trial.row.attempts or trial.has_ended or self._ticket.over):
            self._withdrawn = True
            self._ticket.stop()
        return self._withdrawn

    def result(self, timeout: float | None = None) -> Any:
        self._check_can_block()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._check_can_block()
        return super().exception(timeout)

    def _check_can_block(self) -> None:
        session = self._ticket.session
        if session.courier.is_own_thread and not self.done():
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
    def __init__(self, desk: Desk, settings: TrialSettings) -> None:
        self._desk = desk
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
        desk = self._desk
        named = {**{f"arg{index}": value for index, value in enumerate(args)}, **kwargs}
        invocation = Invocation(fn, args, kwargs, wants_error=True)
        work = desk.planner.function(invocation, for_record(named), self._settings)

        def start() -> TrialFuture:
            with self._lock:
                self._check_open()
                self._pending.add(future := TrialFuture(desk.submit(work)))
            future.add_done_callback(lambda _: self._pending.discard(future))
            return future

        return desk.session.call(start)

    def _check_open(self) -> None:
        if self._is_shut or self._desk.session.engine.run.halted.is_set():
            raise ExecutorError("cannot schedule new futures after shutdown")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """The pool stays open."""
        with self._lock:
            self._is_shut = True
            pending = self._pending.copy()
        if cancel_futures:  # all in one turn, or a freed slot would go to the next
            self._desk.session.call(lambda: [each._withdraw() for each in pending])
            for future in pending:
                future.cancel()
        if wait:
            for future in pending:
                future._check_can_block()
            concurrent.futures.wait([each for each in pending if not each.done()])
