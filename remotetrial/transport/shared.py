"""What both SSH transports of one dispatcher have in common."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable

import attrs

from .answers import Answers

# sshd starts to drop connections at ten unfinished logins, and other people log in too.
_LOGINS_AT_ONCE = 6


@attrs.frozen
class Shared:
    notify: Callable[[str], None]
    answers: Answers
    turns: defaultdict[str, asyncio.Semaphore] = attrs.Factory(
        lambda: defaultdict(lambda: asyncio.Semaphore(_LOGINS_AT_ONCE))
    )
    """For each server, the right to be logging in to it."""
    reached: set[str] = attrs.Factory(set)
    """Host names that have worked, and so are not misspelt."""
