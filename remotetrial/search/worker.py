"""The one thread on which Optuna is imported and used."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from .silence import Silence

T = TypeVar("T")
R = TypeVar("R")


async def settled(future: Future[Any]) -> None:
    """Waits for a result, an error or a cancellation. Being cancelled leaves the task alone."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(wake)
    await done.wait()


class Worker:
    """A thread that runs calls in order. It starts, and imports Optuna, only on first need.

    After a task has failed, every later one fails with the same error.
    """

    def __init__(self) -> None:
        self.has_guests = False
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any] | None] | None]
        self._tasks = queue.SimpleQueue()
        # A daemon, so that a database that hangs cannot keep the process from leaving.
        self._thread = threading.Thread(target=self._serve, name="remotetrial-search", daemon=True)
        self._wanted = asyncio.Event()
        self._ended: Future[None] = Future()
        self._closed = False
        self._failure: BaseException | None = None
        self.post(lambda: importlib.import_module("optuna"))

    def start(self) -> None:
        if self.has_guests and not self._wanted.is_set():
            self._wanted.set()
            self._thread.start()

    async def wanted(self) -> None:
        """Waits until the worker is started or closed."""
        await self._wanted.wait()

    def post(self, task: Callable[[], object]) -> None:
        self._tasks.put((task, None))

    def call(self, task: Callable[[], R]) -> Future[R]:
        """The future is cancelled if the worker closes first."""
        future: Future[R] = Future()
        if self._closed:
            future.cancel()
        else:
            self._tasks.put((task, future))
            self.start()
        return future

    def stop(self) -> None:
        """Drops the tasks that have not begun."""
        self._closed = True
        self._wanted.set()
        self._tasks.put(None)

    async def join(self) -> None:
        if self._thread.ident is not None:
            await settled(self._ended)
            self._thread.join()

    def _serve(self) -> None:
        with contextlib.closing(Silence()) as silence:
            while item := self._tasks.get():
                task, future = item
                if not self._closed:
                    self._perform(task, future, silence)
                elif future:
                    future.cancel()
        self._ended.set_result(None)

    def _perform(self, task: Callable[[], R], future: Future[R] | None, silence: Silence) -> None:
        if self._failure is None:
            try:
                with silence.held():
                    result = task()
            except BaseException as error:
                self._failure = error
        if future is None:
            return
        if self._failure is None:
            future.set_result(result)
        else:
            future.set_exception(self._failure)


class Guest(Generic[T]):
    """An object that is made on the worker's thread, and is only ever touched there."""

    _object: T

    def __init__(self, worker: Worker, make: Callable[[], T]) -> None:
        self._worker = worker
        worker.has_guests = True
        worker.post(lambda: setattr(self, "_object", make()))

    def post(self, task: Callable[[T], object]) -> None:
        self._worker.post(lambda: task(self._object))

    def call(self, task: Callable[[T], R]) -> Future[R]:
        return self._worker.call(lambda: task(self._object))
