"""Telling the user things: on standard error, and in a live display."""

from __future__ import annotations

import contextlib
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ERASE = "\r\x1b[K"
_lines: set[object] = set()  # the live lines, which a message must erase first


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def say(text: str) -> None:
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], _COLOUR.sub("", text))
    with contextlib.suppress(OSError, ValueError, AttributeError):  # it is closed, or None
        sys.stderr.write(f"{_ERASE if _lines else ''}remotetrial: {text}\n")
        sys.stderr.flush()


@contextlib.contextmanager
def live_line(render: Callable[[], str]) -> Iterator[Callable[[], None] | None]:
    """What `live` does, on one line of a terminal. Its last state stays."""
    if sys.stderr is None or sys.stderr.closed or not sys.stderr.isatty():
        yield None
        return

    def show(end: str = "") -> None:
        text = f"remotetrial: {render()}"[: None if end else shutil.get_terminal_size().columns - 1]
        _lines.add(show)
        with contextlib.suppress(OSError):
            sys.stderr.write(_ERASE + text + end)
            sys.stderr.flush()

    try:
        yield show
    finally:
        if show in _lines:
            show("\n")
            _lines.discard(show)


@contextlib.contextmanager
def live(render: Callable[[], str], *, keep: bool) -> Iterator[Callable[[], None] | None]:
    """In a notebook, yields a function that shows `render()` in one place, again and again.

    With `keep` the last state stays when the block ends.
    """
    if not in_notebook():
        yield None
        return
    display: Any = sys.modules["IPython.display"].display
    handle, shown = None, ""

    def show(html: str) -> None:
        nonlocal handle, shown
        if handle is None:
            handle = display({"text/html": html}, raw=True, display_id=True)
        elif html != shown:
            handle.update({"text/html": html}, raw=True)
        shown = html

    try:
        yield lambda: show(render())
    finally:
        if handle is not None:
            show(render() if keep else "")
