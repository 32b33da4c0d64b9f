"""Asking a question on the controlling terminal while the event loop runs on."""

from __future__ import annotations

import asyncio

from .. import system
from ..errors import MachineError
from .base import Prompt

_POLL = 0.02  # neither macOS nor Windows can wait for a terminal on the loop


def terminal_prompt() -> Prompt | None:
    """A prompt on this process's terminal, or None when it has none."""
    return _ask if system.can_ask() else None


async def _ask(question: str, echo: bool) -> str:
    try:
        with system.asking(question, echo) as poll:
            while (line := poll()) is None:
                await asyncio.sleep(_POLL)
            return line
    except (OSError, EOFError) as error:
        raise MachineError(f"got no answer to {question.strip()!r}: {error}.") from None
