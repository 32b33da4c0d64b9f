"""Relative paths as they are typed on Windows. A config means the same on every system."""

from __future__ import annotations

import os
import re
from pathlib import Path

# Quoted text is matched only to be passed over.
_IN_SHELL_TEXT = re.compile(
    r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|(?<![^\s=;&|(<])(?P<path>[\w.+-]++(?:\\[\w.+-]++)++\\?)"""
    r"""(?![^\s;&|)>])|\\.[\w.+-]*"""
)


def with_slashes(path: str, folder: Path) -> str:
    """If that names something in `folder`. On Linux a backslash may be part of a name."""
    turned = path.replace("\\", "/")
    is_literal = os.sep == "/" and os.path.lexists(folder / os.path.expanduser(path))
    return (
        turned if os.path.lexists(folder / os.path.expanduser(turned)) and not is_literal else path
    )


def in_shell_text(text: str, code: Path) -> str:
    """A shell would read `scripts\\train.py` as `scriptstrain.py`. Only paths in `code` change."""

    def turn(found: re.Match[str]) -> str:
        if not found["path"]:
            return found[0]
        path = found[0].removesuffix("\\")  # which may continue the line
        return with_slashes(path, code) + found[0].removeprefix(path)

    return _IN_SHELL_TEXT.sub(turn, text) if "\\" in text else text


def in_pattern(pattern: str) -> str:
    """For files on a machine. Only on Linux does a backslash also escape `*`, `[` or a dot."""
    return re.sub(r"\\(?=[\w{]|\.\.)", "/", pattern).replace(os.sep, "/")
