"""Waiting on a condition, with a deadline that only a broken test reaches."""

import asyncio
import time


def until(condition, timeout=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.02)
    return value


async def eventually(condition, timeout=60):
    """`until`, for a test that runs in an event loop."""
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value
