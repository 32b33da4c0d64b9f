"""Windows' files: locks that bar readers, no symbolic links, no execute bit, and fewer names."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import errno
import os
import re
import stat
import time
from collections.abc import Callable
from ctypes import wintypes
from pathlib import Path
from typing import TypeVar

from .kernel import call, handle_of

_T = TypeVar("_T")
_AT_ONCE, _EXCLUSIVE = 1, 2
_LOCK_VIOLATION = 33
_PAUSES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_PROGRAM = (b"#!", b"\x7fELF")
_FORBIDDEN = re.compile(r'[<>:"\\|?*\x00-\x1f\ud800-\udfff]|[. ]\Z')
_DEVICE = re.compile(r"(?i)\A(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³])(?= *(\.|\Z))")


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", ctypes.c_void_p * 2),
        ("offset", ctypes.c_uint64),
        ("event", wintypes.HANDLE),
    )


def _locked_byte() -> object:
    """Far past the end of the file, since nobody else can read a byte that is locked."""
    return ctypes.byref(_Overlapped(offset=1 << 30))


def lock(fd: int, *, shared: bool = False, wait: bool = False) -> None:
    """`msvcrt.locking` has no shared kind, so two that only look would each see a holder."""
    flags = (0 if shared else _EXCLUSIVE) | (0 if wait else _AT_ONCE)
    try:
        call("LockFileEx", handle_of(fd), flags, 0, 1, 0, _locked_byte())
    except OSError as error:
        if error.winerror == _LOCK_VIOLATION:
            raise BlockingIOError(errno.EAGAIN, error.strerror) from None
        raise


def unlock(fd: int) -> None:
    call("UnlockFileEx", handle_of(fd), 0, 1, 0, _locked_byte())


def sync(path: Path) -> None:
    with patiently(path.open, "r+b") as file:  # only a writer may flush
        os.fsync(file.fileno())


def patiently(action: Callable[..., _T], *arguments: object) -> _T:
    """An open file cannot be moved or removed, and virus scanners open each new one."""
    for pause in _PAUSES:
        try:
            return action(*arguments)
        except PermissionError:
            time.sleep(pause)
    return action(*arguments)


def link(path: Path, folder: Path) -> None:
    """A file that holds the folder's path, since a symbolic link takes a privilege."""
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(os.fsencode(folder))
    patiently(draft.replace, path)


def follow(path: Path) -> Path:
    try:
        if path.is_file():
            with path.open("rb") as file:
                folder = Path(os.fsdecode(file.read(1 << 16)))
            return folder if folder.is_absolute() else path
    except (OSError, ValueError):  # it has just gone, or is some other file
        pass
    return path


def permissions(path: Path, about: os.stat_result) -> int:
    """A file is executable if it starts as a script or a Linux program does."""
    if stat.S_ISDIR(about.st_mode):
        return 0o755
    with path.open("rb") as file:
        return 0o755 if file.read(4).startswith(_PROGRAM) else 0o644


def legal_name(name: str) -> str:
    return _DEVICE.sub(r"\1_", _FORBIDDEN.sub("_", name))


def allow_open_files(count: int) -> None:
    """A process may have 8,192 from the start."""
