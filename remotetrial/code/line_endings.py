"""Finds scripts that were saved with CRLF, which a shell and a `#!` line take for part of a word.

They are never converted: a file on a machine is the one that its digest names.
"""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re

from ..errors import RunError
from .objects import Objects

_HEAD = 1 << 16
_SHELL_LINE = re.compile(rb"#![^\n]*\b(ba|da|k|z)?sh\b")
_PATH = r"""["']?(?P<path>[\w.+/-]+)"""
_FOR_A_SHELL = (
    re.compile(rf"(?:\b(?:(?:ba|da|k|z)?sh|source)|(?<![^\s;&|(])\.) +(?:-\w+ +)*{_PATH}"),
    re.compile(r"(?<![\w.+/-])(?P<path>[\w.+/-]+\.(?:ba|z)?sh)\b"),
)
_AS_A_PROGRAM = re.compile(rf"(?m)(?:^|[;&|(]|\bexec )\s*(?:\w+=\S*\s+)*(?=\S*/){_PATH}")


def crlf_complaint(objects: Objects, manifest: str, text: str) -> str | None:
    """Of the first such script of a snapshot that `text` names: shell lines, or what they printed.

    Python reads CRLF, so its scripts count only when they are started by their `#!` line.
    """
    named = dict.fromkeys(_paths(_AS_A_PROGRAM, text), False)
    named |= {path: True for pattern in _FOR_A_SHELL for path in _paths(pattern, text)}
    return _complaint(objects, manifest, tuple(named.items())) if named else None


@functools.lru_cache(maxsize=64)  # many trials name the same scripts, and a manifest may be long
def _complaint(objects: Objects, manifest: str, named: tuple[tuple[str, bool], ...]) -> str | None:
    with contextlib.suppress(RunError):  # the upload says what is damaged
        files = objects.files(manifest)
        for path, goes_to_a_shell in (each for each in named if each[0] in files):
            head = next(objects.pieces(files[path], _HEAD))
            is_for_shell = (goes_to_a_shell and not head.startswith(b"#!")) or _SHELL_LINE.match(
                head
            )
            if (is_for_shell and b"\r\n" in head) or re.match(rb"#![^\n]*\r\n", head):
                return f"{path} has Windows line endings (CRLF)"
    return None


def crlf_advice(complaint: str) -> str:
    return (
        f"{complaint}, which break a script on Linux. Save it with LF. In Git, the line "
        "`* text=auto eol=lf` in .gitattributes keeps it so."
    )


def _paths(pattern: re.Pattern[str], text: str) -> list[str]:
    return [posixpath.normpath(found["path"]) for found in pattern.finditer(text)]
