"""Joins this terminal to an attempt that runs on a terminal of its machine."""

from __future__ import annotations

import asyncio
import contextlib
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from types import NoneType

from ... import system
from ...errors import MachineError
from ...remote.visit import Visit
from ...runner.protocol import AttemptNews, Outcome, Start
from ...runner.wire import WINDOW
from ..text import complain

_END_OF_INPUT = b"\nexit\n"
_QUIET = 0.2  # seconds without output, after which an ended shell has no more
_MOST_ROUNDS = 32  # enough to empty a terminal's buffer; an orphan might write for ever


async def converse(stay: Visit, order: Start) -> int | None:
    """Starts the attempt, and gives its exit status. None if its GPU was taken meanwhile."""
    link, loop = stay.link, asyncio.get_running_loop()
    ended: asyncio.Future[Outcome | None] = loop.create_future()
    has_begun, has_shown = asyncio.Event(), asyncio.Event()

    def hear(message: AttemptNews, blob: bytes) -> None:
        if message["op"] == "began":
            has_begun.set()
        elif message["op"] == "data":  # what `setup` prints
            link.send({"op": "credit", "bytes": min(len(blob), WINDOW)})
            if message["stream"].startswith("std"):
                _show(blob.replace(b"\n", b"\r\n") if sys.stdout.isatty() else blob)
        elif message["op"] == "ended":
            ended.set_result(message["outcome"])
        elif message["op"] == "returned" and (trouble := message.get("trouble")):
            ended.set_exception(MachineError(f"The shell could not start: {trouble}."))
        elif message["op"] == "returned":
            ended.set_result(None)

    def type_in(keys: bytes) -> None:
        columns, lines = shutil.get_terminal_size()
        link.send({"op": "keys", "size": (lines, columns)}, keys)

    async def relay() -> None:
        await has_begun.wait()
        with _keyboard(type_in):
            while True:
                _show(await link.call({"op": "screen"}, bytes))
                has_shown.set()

    stay.on_attempt = hear
    order["work"]["terminal"] = await stay.call({"op": "terminal"}, str)
    type_in(b"")
    link.send(order)
    relaying = asyncio.create_task(relay())
    try:
        await stay.until_done(ended)
        if has_begun.is_set():
            await _until_quiet(stay, has_shown)
    finally:
        relaying.cancel()
        await asyncio.gather(relaying, return_exceptions=True)
    if (outcome := ended.result()) is None:
        return None
    link.send({"op": "forget", "keys": [order["key"]], "finished": []})
    for _, text in outcome.get("warnings", ()):
        complain(f"Warning: {text}")
    if "ran" not in outcome or outcome["code"] is None:
        raise MachineError(f"The shell could not start: {outcome.get('error', '`setup` failed')}.")
    return outcome["code"] if outcome["code"] >= 0 else 128 - outcome["code"]


async def _until_quiet(stay: Visit, has_shown: asyncio.Event) -> None:
    """An ended shell's last output is still on its machine, and comes a piece per round trip."""
    with contextlib.suppress(MachineError):  # its exit status is known all the same
        for _ in range(_MOST_ROUNDS):
            has_shown.clear()
            await stay.call({"op": "ping"}, NoneType)
            await asyncio.sleep(_QUIET)
            if not has_shown.is_set():
                return


def _show(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def _keyboard(type_in: Callable[[bytes], None]) -> Iterator[None]:
    """Each key goes to the other side as it is, Ctrl-C too. Input may also be a pipe or a file."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the terminal, or the loop, has closed
            while keys := next_keys():
                loop.call_soon_threadsafe(type_in, keys)
            loop.call_soon_threadsafe(type_in, _END_OF_INPUT)

    with system.raw_keys() as next_keys, system.on_resize(lambda: type_in(b"")):
        threading.Thread(target=read, daemon=True).start()
        yield
