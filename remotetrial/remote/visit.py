"""A short stay on a machine, for a tool. It has its own runner, so no live run notices it."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

import attrs

from ..errors import MachineError
from ..model.machine import Machine
from ..runner.protocol import AttemptNews, News, Ran, Reading, Request
from ..transport import Transport
from . import bundle
from .attach import attach, runner_call
from .link import Link

T = TypeVar("T")

SLOW_DISK = 3600.0  # patience for measuring or removing millions of files
_PATIENCE = 60.0
_SECOND_OPINION = 3.0  # how long a failed probe gets to work after all
_GOODBYE = 15.0
_LONGEST_STAY = 24 * 3600


@contextlib.asynccontextmanager
async def visit(
    transport: Transport, machine: Machine, *, run: str | None = None, scratch: bool = False
) -> AsyncIterator[Visit]:
    """With `run`, the runner sees that run's files. It may write only with `scratch`.

    A scratch visit has a folder of its own inside `work_dir`, which goes when the visit ends.
    """
    stay = Visit(transport, machine, run, scratch)
    await stay.connect()
    try:
        yield stay
    finally:
        await stay.leave()


def is_abandoned(folder: str) -> bool:
    """Whether a name among a machine's runs is the folder of a visit that was cut off long ago."""
    match = re.fullmatch(r"visit-([0-9]{10})-[0-9a-f]{8}", folder)
    return match is not None and time.time() - int(match[1]) > _LONGEST_STAY


class Visit:
    link: Link
    _serving: asyncio.Task[str]

    def __init__(
        self, transport: Transport, machine: Machine, run: str | None, scratch: bool
    ) -> None:
        self.id = f"visit-{time.time():.0f}-{os.urandom(4).hex()}"
        self._inner = f"/runs/{self.id}" if scratch else ""
        self._machine = attrs.evolve(machine, work_dir=machine.work_dir + self._inner)
        self._outer_dir = machine.work_dir
        self._transport = transport
        self._run = run or self.id
        self.on_attempt: Callable[[AttemptNews, bytes], None] = lambda *_: None
        self._connections = itertools.count()
        self._reading: Reading
        self._was_read = asyncio.Event()
        self._is_settled = asyncio.Event()

    async def connect(self) -> None:
        call = runner_call(self._run, self.id, self._machine, [next(self._connections)])
        call["outer_dir"] = self._outer_dir
        self.link = await attach(self._transport, self._machine, call)
        self._serving = asyncio.create_task(self.link.serve(self._handle))

    async def disconnect(self) -> None:
        """Drops the whole login, as a closed laptop does. The runner waits for `connect`."""
        await self._let_go()
        await self._transport.aclose()

    def public(self, text: str) -> str:
        """A runner's words, with `work_dir` where they name the scratch folder."""
        return text.replace(self._inner, "")

    async def call(self, request: Request, gives: type[T], patience: float = _PATIENCE) -> T:
        try:
            async with asyncio.timeout(patience):
                return await self.link.call(request, gives)
        except TimeoutError:
            raise MachineError(
                f"it did not answer in {patience:g} s. Its disk may be slow or unreachable."
            ) from None

    async def run(self, argv: Sequence[str], text: str, timeout: float) -> Ran:
        """Runs a short program there, with `text` as its input."""
        return await self.call({"op": "run", "argv": argv, "input": text, "timeout": timeout}, Ran)

    async def read_gpus(self) -> Reading:
        self.link.send({"op": "probe"})
        await self._wait(self._was_read, _PATIENCE)
        if not self._was_read.is_set():
            cause = self.link.broken or f"its GPUs were not read in {_PATIENCE:g} s."
            raise MachineError(cause)
        await self._wait(self._is_settled, _SECOND_OPINION)
        return self._reading

    async def until_done(self, future: asyncio.Future[Any]) -> None:
        """Raises if the link ends first."""
        await asyncio.wait([future, self._serving], return_when=asyncio.FIRST_COMPLETED)
        if not future.done():
            raise MachineError(f"{self._machine.name}: {self._serving.result()}")

    async def _wait(self, event: asyncio.Event, seconds: float) -> None:
        waiting = asyncio.create_task(event.wait())
        try:
            either: list[asyncio.Task[Any]] = [waiting, self._serving]
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()

    def _handle(self, message: News, blob: bytes) -> None:
        if message["op"] == "need_nvml":
            self.link.send({"op": "nvml"}, bundle.nvml_source())
        elif message["op"] == "fault":
            raise MachineError(f"the runner met a fault: {message['text']}")
        elif message["op"] == "gpus":
            self._reading = message
            self._was_read.set()
            if message["gpus"] is not None or message["hopeless"]:
                self._is_settled.set()
        else:
            self.on_attempt(message, blob)

    async def leave(self) -> None:
        """Where the link is broken, the runner ends by itself and `gc` takes the folder."""
        try:
            if self._inner:
                with contextlib.suppress(MachineError):
                    await self._tidy()
            self.link.send({"op": "close"})
            await asyncio.wait([self._serving], timeout=_GOODBYE)
        finally:
            await self._let_go()

    async def _tidy(self) -> None:
        await self.call({"op": "collect", "whole": [self._run], "partly": []}, int)
        folder = self.link.hello["work_dir"]
        empty = [f"{folder}/{name}" for name in ("objects", "libraries", "runs", "")]
        await self.run(["rmdir", *empty], "", _GOODBYE)

    async def _let_go(self) -> None:
        self._serving.cancel()
        await asyncio.wait([self._serving])
        await self.link.aclose()
