"""Calls into kernel32 that Python does not wrap."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import msvcrt
from ctypes import wintypes

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)


def call(name: str, *arguments: object) -> None:
    """For a function that returns zero when it fails. That raises `OSError`."""
    if not getattr(_KERNEL, name)(*arguments):
        raise ctypes.WinError(ctypes.get_last_error())


def handle_of(fd: int) -> wintypes.HANDLE:
    return wintypes.HANDLE(msvcrt.get_osfhandle(fd))
