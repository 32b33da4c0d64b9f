"""Relative paths as they are typed on Windows. A config means the same on every system."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

# Quoted text is matched only to be passed over.
_IN_SHELL_TEXT = re.compile(
    r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|(?<![^\s=;&|(<])(?P<path>[\w.+-]++(?:\\[\w.+-]++)++\\?)"""
    r"""(?![^\s;&|)>])|\\.[\w.+-]*"""
    r"|(?P<output>\{\{ *output_dir *\}\}(?:\\(?=[\w{])(?:[\w.+-]|\{\{[\w. ]++\}\})++)++)"
)


def with_slashes(path: str, folder: Path) -> str:
    """If that names something in `folder`. On Linux a backslash may be part of a name."""
    turned = path.replace("\\", "/")
    is_literal = os.sep == "/" and os.path.lexists(folder / os.path.expanduser(path))
    return (
        turned if os.path.lexists(folder / os.path.expanduser(turned)) and not is_literal else path
    )


def in_shell_text(text: str, code: Path | None, data: Mapping[str, Path | None]) -> str:
    """A shell would read `scripts\\train.py` as `scriptstrain.py`.

    Only paths in `code`, in `data` or under `{{output_dir}}` change.
    """

    def turn(found: re.Match[str]) -> str:
        if found["output"]:
            return found[0].replace("\\", "/")
        if not (found["path"] and code):
            return found[0]
        path = found[0].removesuffix("\\")  # which may continue the line
        turned = path.replace("\\", "/")
        meant = turned if _is_data(turned, data) else with_slashes(path, code)
        return meant + found[0].removeprefix(path)

    return _IN_SHELL_TEXT.sub(turn, text) if "\\" in text else text


def _is_data(path: str, data: Mapping[str, Path | None]) -> bool:
    """Whether a trial finds it among the data that comes from outside `code`."""
    path = posixpath.normpath(path)
    return any(
        f"{name}/".startswith(f"{path}/")
        or (path.startswith(f"{name}/") and os.path.lexists(source / path[len(name) + 1 :]))
        for name, source in data.items()
        if source
    )


def in_pattern(pattern: str) -> str:
    """For files on a machine. Only on Linux does a backslash also escape `*`, `[` or a dot."""
    return re.sub(r"\\(?=[\w{]|\.\.)", "/", pattern).replace(os.sep, "/")
