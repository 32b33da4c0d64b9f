"""Windows' console, which has modes and events in place of termios and signals."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib
import ctypes
import errno
import io
import os
import signal
import stat
import time
from collections.abc import Callable, Iterator
from ctypes import wintypes
from typing import Any

from .kernel import call, handle_of

USUAL_TERM = "xterm-256color"

_SIGHUP = 1
_CTRL_C, _CTRL_BREAK = 0, 1  # any other event means that the console closes
_CLOSING = 4.5  # Windows waits 5 s for a handler of that
_COOKED, _KEYS_AS_CODES = 0x7, 0x200  # modes of input: Ctrl-C, lines and echo; escape codes
_TAKES_CODES = 0x4  # a mode of output
_KEY_EVENT, _ALT = 1, 0x12
_RESIZE_CHECK = 0.25
_handlers: list[object] = []  # kept for good, since Windows may be inside one


class _Event(ctypes.Structure):
    """An INPUT_RECORD, with the fields that it has for a key."""

    _fields_ = (
        ("kind", wintypes.WORD),
        ("is_down", wintypes.BOOL),
        ("repeats", wintypes.WORD),
        ("key", wintypes.WORD),
        ("scan_code", wintypes.WORD),
        ("character", wintypes.WCHAR),
        ("modifiers", wintypes.DWORD),
    )


class _Pipe(io.FileIO):
    """Python reports a pipe that has lost its reader as an invalid argument."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


def _mode(fd: int) -> int | None:
    """None if it is no console. `isatty` would take NUL for one."""
    mode = wintypes.DWORD()
    try:
        call("GetConsoleMode", handle_of(fd), ctypes.byref(mode))
    except OSError:
        return None
    return mode.value


def prepare_output() -> None:
    with contextlib.suppress(OSError):
        if (mode := _mode(1)) is not None:
            call("SetConsoleMode", handle_of(1), mode | _TAKES_CODES)
        elif sys.stdout is sys.__stdout__ and stat.S_ISFIFO(os.fstat(1).st_mode):
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(_Pipe(1, "w", closefd=False)), "utf-8")


@contextlib.contextmanager
def on_ending(handle: Callable[[int], object]) -> Iterator[None]:
    import asyncio

    loop = asyncio.get_running_loop()

    def hear(event: int) -> bool:
        """Runs in a thread of its own. When the console closes, its return ends the process."""
        is_key = event in (_CTRL_C, _CTRL_BREAK)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(handle, signal.SIGINT if is_key else _SIGHUP)
        time.sleep(0 if is_key else _CLOSING)
        return True

    _handlers.append(handler := ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(hear))
    call("SetConsoleCtrlHandler", handler, True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # leaving the console has removed it
            call("SetConsoleCtrlHandler", handler, False)


@contextlib.contextmanager
def on_resize(handle: Callable[[], object]) -> Iterator[None]:
    import asyncio
    import shutil

    async def watch() -> None:
        size = shutil.get_terminal_size()
        while True:
            await asyncio.sleep(_RESIZE_CHECK)
            if size != (size := shutil.get_terminal_size()):
                handle()

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()


def on_suspend(handle: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def on_continue(handle: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def is_in_foreground() -> bool:
    return True


def takes_output() -> bool:
    """Also false on a console too old for escape codes."""
    return bool((_mode(1) or 0) & _TAKES_CODES)


def has_input() -> bool:
    waiting = wintypes.DWORD()
    with contextlib.suppress(OSError):
        if stat.S_ISREG((about := os.fstat(0)).st_mode):
            return about.st_size > 0
        call("PeekNamedPipe", handle_of(0), None, 0, None, ctypes.byref(waiting), None)
    return waiting.value > 0


@contextlib.contextmanager
def raw_keys() -> Iterator[Callable[[], bytes]]:
    if (mode := _mode(0)) is None:
        yield lambda: os.read(0, 4096)
        return

    def read() -> bytes:
        """Python's own reader takes Ctrl-Z for the end of input."""
        units, count = (ctypes.c_uint16 * 2048)(), wintypes.DWORD()
        while not count.value:
            call("ReadConsoleW", handle_of(0), units, len(units), ctypes.byref(count), None)
        return bytes(units)[: 2 * count.value].decode("utf-16-le", "replace").encode()

    call("SetConsoleMode", handle_of(0), mode & ~_COOKED | _KEYS_AS_CODES)
    try:
        yield read
    finally:
        call("SetConsoleMode", handle_of(0), mode)


def can_ask() -> bool:
    """A program that another one runs unseen has a console too, but none of its streams on it."""
    return any(_mode(fd) is not None for fd in range(3))


@contextlib.contextmanager
def asking(question: str, echo: bool) -> Iterator[Callable[[], str | None]]:
    """It takes single keys, because the console's own reading of a line cannot be cancelled."""
    if not can_ask():
        raise EOFError("this command runs in the background")
    line = ""

    def poll() -> str | None:
        nonlocal line
        for key in _typed(keyboard.fileno()):
            if key in "\r\n":
                return line.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            if key in "\x04\x1a" and not line:  # Ctrl-D and Ctrl-Z
                raise EOFError("the input ended")
            if key in "\b\x7f":
                screen.write("\b \b" if echo and line else "")
                line = line[:-1]
            elif key >= " ":
                screen.write(key if echo else "")
                line += key
        screen.flush()
        return None

    with (
        open("CONIN$", "rb", buffering=0) as keyboard,
        open("CONOUT$", "w", encoding="utf-8", errors="replace") as screen,
    ):
        call("FlushConsoleInputBuffer", handle_of(keyboard.fileno()))
        screen.write(question)
        try:
            yield poll
        finally:
            # A secret that was half typed must not reach the shell's prompt.
            call("FlushConsoleInputBuffer", handle_of(keyboard.fileno()))
            screen.write("\n")


def _typed(fd: int) -> Iterator[str]:
    """The characters that wait in the console. One entered by its number comes as Alt goes up."""
    event, count = _Event(), wintypes.DWORD()
    arguments = handle_of(fd), ctypes.byref(event), 1, ctypes.byref(count)
    while True:
        call("PeekConsoleInputW", *arguments)
        if not count.value:
            return
        call("ReadConsoleInputW", *arguments)
        is_typed = event.kind == _KEY_EVENT and (event.is_down or event.key == _ALT)
        if is_typed and event.character != "\0":
            yield from event.character * max(1, event.repeats)
