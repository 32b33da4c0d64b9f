"""Asking a question on the controlling terminal while the event loop runs on."""

from __future__ import annotations

import asyncio
import contextlib
import os
import termios

from ..errors import MachineError
from .base import Prompt

_INPUT_MODES, _LOCAL_MODES = 0, 3


def terminal_prompt() -> Prompt | None:
    """A prompt on this process's terminal, or None when it has none."""
    try:
        os.close(_open())
    except OSError:
        return None
    return _ask


def _open() -> int:
    return os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)


async def _ask(question: str, echo: bool) -> str:
    try:
        with contextlib.ExitStack() as stack:
            tty = _open()
            stack.callback(os.close, tty)
            if os.tcgetpgrp(tty) != os.getpgrp():
                # Touching the terminal from the background would stop the whole process.
                raise EOFError("this command runs in the background")
            stack.callback(termios.tcsetattr, tty, termios.TCSANOW, termios.tcgetattr(tty))
            # A secret that was half typed must not reach the shell's prompt.
            stack.callback(termios.tcflush, tty, termios.TCIFLUSH)
            modes = termios.tcgetattr(tty)
            modes[_INPUT_MODES] |= termios.ICRNL
            modes[_LOCAL_MODES] &= ~termios.ECHO
            modes[_LOCAL_MODES] |= termios.ICANON | termios.ECHONL | (termios.ECHO if echo else 0)
            termios.tcsetattr(tty, termios.TCSAFLUSH, modes)
            os.write(tty, question.encode(errors="replace"))
            return await _read_line(tty)
    except (OSError, EOFError, termios.error) as error:
        raise MachineError(f"got no answer to {question.strip()!r}: {error}.") from None


async def _read_line(tty: int) -> str:
    line = b""
    try:
        while not line.endswith(b"\n"):
            try:
                data = os.read(tty, 4096)
            except BlockingIOError:
                await asyncio.sleep(0.02)  # macOS cannot wait on /dev/tty with kqueue.
                continue
            if not data:
                raise EOFError("the input ended")
            line += data
    finally:
        if not line.endswith(b"\n"):
            os.write(tty, b"\n")
    return line[:-1].decode(errors="replace")
