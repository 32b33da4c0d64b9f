"""A session on a thread and an event loop of its own."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from ..engine import Engine
from .display import in_notebook, say
from .session import Session
from .threads import Flag

P = ParamSpec("P")
T = TypeVar("T")

_SLOW_CLOSE = 3.0


class Background:
    """Runs a session on its own thread. The constructor waits until it is open, or raises."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._started = Flag()
        self._pid = os.getpid()
        self._detach_at_exit = in_notebook()  # a kernel's restart must not cost the trials
        self._thread = threading.Thread(target=self._serve, name="remotetrial", daemon=True)
        atexit.register(self._at_exit)
        self._thread.start()
        try:
            session.opened.block()
            session.check_opened()
        except BaseException:
            self.close()
            raise

    def _serve(self) -> None:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(helpers := _Helpers(thread_name_prefix="remotetrial"))
        try:
            task = self.session.start(loop)
            loop.call_soon(self._started.set)
            loop.run_until_complete(asyncio.wait([task]))
            loop.run_until_complete(_cancel_the_rest())
            loop.run_until_complete(loop.shutdown_asyncgens())
        finally:
            helpers.shutdown()
            loop.close()
            atexit.unregister(self._at_exit)

    def run(self, work: Callable[[Engine], Coroutine[Any, Any, T]]) -> T:
        """Waits for a coroutine on the session's loop."""
        session, done = self.session, Flag()

        def start() -> asyncio.Task[T]:
            session.engine.check_open()
            task = asyncio.create_task(work(session.engine))
            task.add_done_callback(lambda _: done.set())
            return task

        task = session.call(start)
        done.block()
        if task.cancelled():
            raise session.engine.end_error()
        return task.result()

    def close(self, *, detach: bool = False) -> None:
        """An interrupt meanwhile leaves the trials running, and is raised again."""
        session = self.session
        self._started.block()
        session.halt(detach=detach)
        if session.callbacks.is_own_thread:  # a future's callback, for which the session waits
            return
        try:
            if not session.over.block(_SLOW_CLOSE):
                say("Waiting for the trials to stop. Interrupt to leave them as they are.")
                session.over.block()
        except KeyboardInterrupt:
            session.halt(detach=True)
            session.over.block()
            raise
        self._thread.join()

    def warn_if_busy(self, cause: str) -> None:
        if not self.session.call(self.session.is_idle):
            say(
                f"{cause}, so its unfinished trials are stopped. Wait for them first. "
                f"A search can carry on with rt.resume({str(self.session.folder.path)!r})."
            )

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            if not self._detach_at_exit:
                self.warn_if_busy("The program is ending")
            self.close(detach=self._detach_at_exit)


async def _cancel_the_rest() -> None:
    await asyncio.sleep(0)
    rest = asyncio.all_tasks() - {asyncio.current_task()}
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)


class _Helpers(concurrent.futures.ThreadPoolExecutor):
    """The loop's thread pool.

    While Python exits, thread pools refuse work. Closing a run then does it in place.
    """

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError:
            future: concurrent.futures.Future[T] = concurrent.futures.Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future
