"""One conversation with a runner: messages both ways, calls with replies, and a heartbeat."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any, TypeVar, get_args

import msgspec

from ..errors import Error, MachineError, RemoteError, UnreachableError
from ..model.gpus import Gpu
from ..runner import wire
from ..runner.protocol import FromRunner, Hello, News, Order, Reading, Reply, Request
from ..transport import Channel
from .window import Window

T = TypeVar("T")

SILENCE = 24.0  # a link that stays quiet for this long is dead
_BEATS = 6  # counted rather than timed, so that a pause of this process is not taken for silence
_HELLO_PATIENCE = 45.0
_CLOCK_TOLERANCE = 2.0
_TYPES = {get_args(each.__annotations__["op"])[0]: each for each in get_args(FromRunner)}


def checked(message: dict[str, Any]) -> FromRunner:
    """A runner's message in its declared type. Raises `ValueError` if it has none."""
    if message["op"] not in _TYPES:
        raise ValueError(f"unknown message {message['op'][:80]!r}")
    typed: FromRunner = msgspec.convert(message, _TYPES[message["op"]])
    return typed


def gpus_in(reading: Reading) -> tuple[Gpu, ...] | None:
    return None if reading["gpus"] is None else msgspec.convert(reading["gpus"], tuple[Gpu, ...])


class Link:
    """The dispatcher's end of a link. Messages sent in one turn of the event loop leave together.

    They leave only if `may_send` allows it. `broken` says why the link has ended.
    """

    hello: Hello  # once `greet` has returned

    def __init__(self, channel: Channel) -> None:
        self.clock = 0.0  # add it to the machine's times to get ours
        self.round_trip = 0.0
        self.may_send: Callable[[], bool] = lambda: True
        self.broken: str | None = None
        self.misunderstanding: Exception | None = None  # if it ended at a bad message
        self.outward, self.inward = Window(), Window()  # for all transfers of files
        self.data_turn = asyncio.Lock()  # two uploads of one file would write into each other
        self._channel = channel
        self._decoder = wire.Decoder()
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count()
        self._replies: dict[int, Callable[[Reply, bytes], None]] = {}
        self._calls: set[asyncio.Future[Any]] = set()
        self._early: list[tuple[dict[str, Any], bytes]] = []
        self._outbox: list[bytes] = []
        self._quiet_beats = 0
        self._beat: asyncio.TimerHandle | None = None
        self._silence = SILENCE
        self._limit: asyncio.Timeout | None = None  # while it serves

    async def greet(self) -> None:
        """Waits for the runner's first message. Nothing may be sent before it."""
        try:
            async with asyncio.timeout(_HELLO_PATIENCE):
                while not self._early:
                    self._early = await self._read()
        except TimeoutError:
            raise UnreachableError(f"the runner did not start in {_HELLO_PATIENCE:g} s.") from None
        try:
            first = checked(self._early.pop(0)[0])
            if first["op"] == "fault":
                if first.get("code") in ("hung", "full"):  # which may pass
                    raise UnreachableError(first["text"])
                raise RemoteError(first["text"], first.get("code"))
            self.hello = msgspec.convert(first, Hello)
        except ValueError as error:
            raise UnreachableError(f"the runner's greeting makes no sense: {error}.") from None
        skew = time.time() - self.hello["time"]
        self.clock = skew if abs(skew) > _CLOCK_TOLERANCE else 0.0

    async def serve(self, handle: Callable[[News, bytes], None], silence: float = SILENCE) -> str:
        """Hands over each message until the link ends, and returns why it did."""
        frames, self._early = self._early, []
        try:
            async with asyncio.timeout(None) as self._limit:
                self.tolerate(silence)
                while True:
                    for message, blob in frames:
                        self._receive(message, blob, handle)
                    frames = await self._read()
                    self._quiet_beats = 0
        except TimeoutError:
            self.broken = f"it was silent for {self._silence:g} s."
        except MachineError as error:
            self.broken = str(error)
        finally:
            self._limit = None
            await self.aclose()
        return self.broken

    def _receive(
        self, frame: dict[str, Any], blob: bytes, handle: Callable[[News, bytes], None]
    ) -> None:
        """A message that cannot be handled costs this link, and the next `sync` makes up for it."""
        try:
            message = checked(frame)
            if message["op"] == "reply":
                self._replies.pop(message["id"])(message, blob)
            elif message["op"] == "hello":
                raise ValueError("a second greeting")
            else:
                handle(message, blob)
        except (Error, OSError):
            raise
        except Exception as error:
            self.misunderstanding = error
            cause = f"its runner's `{frame['op'][:20]}` message could not be handled: {error!r}."
            raise UnreachableError(cause) from error

    def tolerate(self, silence: float) -> None:
        """From now on the link ends within that many seconds of falling silent."""
        if self._limit and not self._limit.expired() and self.broken is None:
            if self._beat:
                self._beat.cancel()
            self._silence, self._quiet_beats = silence, 0
            self._heartbeat(silence / (_BEATS + 1), self._limit)

    async def _read(self) -> list[tuple[dict[str, Any], bytes]]:
        data = await self._channel.read()
        if not data:
            if hasattr(self, "hello"):
                raise UnreachableError("the link to its runner closed.")
            said = (await self._channel.ending())[1].strip()[-1000:]
            raise UnreachableError(f"the runner ended before it answered. {said}".strip())
        try:
            return self._decoder.feed(data)
        except wire.WireError as error:
            raise UnreachableError(f"something else wrote into the link: {error}.") from None

    def _heartbeat(self, interval: float, limit: asyncio.Timeout) -> None:
        if self._quiet_beats >= _BEATS:
            limit.reschedule(self._loop.time())
            return
        self._quiet_beats += 1
        self._beat = self._loop.call_later(interval, self._heartbeat, interval, limit)
        sent = time.monotonic()

        def answered(*_: object) -> None:
            took = time.monotonic() - sent  # rises slowly: a late answer is usually a busy runner
            self.round_trip = min(took, self.round_trip * 1.25 or took)

        self.ask({"op": "ping"}, NoneType, answered)

    def send(self, message: Order, blob: bytes = b"") -> None:
        self._post(message, blob)

    def _post(self, message: Mapping[str, object], blob: bytes = b"") -> None:
        if self.broken is None:
            if not self._outbox:
                self._loop.call_soon(self._flush)
            self._outbox.append(wire.encode(message, blob))

    def _flush(self) -> None:
        frames, self._outbox = self._outbox, []
        if self.broken is None and self.may_send():
            self._channel.write(b"".join(frames))

    def ask(
        self, request: Request, gives: type[T], on_reply: Callable[[T | RemoteError], None]
    ) -> None:
        """`on_reply` runs before any later message is handled, or never if the link breaks."""

        def answered(reply: Reply, blob: bytes) -> None:
            if error := reply.get("error"):
                on_reply(RemoteError(error, reply.get("code")))
            else:
                on_reply(msgspec.convert(reply.get("value", blob), gives))

        number = next(self._ids)
        self._replies[number] = answered
        self._post({**request, "id": number})

    def call(self, request: Request, gives: type[T]) -> asyncio.Future[T]:
        """The reply's value. Raises `UnreachableError`, or the runner's `RemoteError`."""
        if self.broken is not None:
            raise UnreachableError(self.broken)
        future: asyncio.Future[T] = self._loop.create_future()
        self._calls.add(future)

        def answered(result: T | RemoteError) -> None:
            self._calls.discard(future)
            if future.done():
                return
            if isinstance(result, RemoteError):
                future.set_exception(result)
            else:
                future.set_result(result)

        self.ask(request, gives, answered)
        return future

    async def aclose(self) -> None:
        """Lets go. The runner and its trials carry on."""
        self.broken = self.broken or "the link was closed."
        if self._beat:
            self._beat.cancel()
        while self._calls:
            if not (future := self._calls.pop()).done():
                future.set_exception(UnreachableError(self.broken))
                future.exception()  # a call that nobody awaits any more is no fault
        await self._channel.aclose()
