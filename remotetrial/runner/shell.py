"""Finds programs as a shell would."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence


def which(program: str, variables: Mapping[str, str], cwd: str = ".") -> str | None:
    folders = [""] if "/" in program else variables.get("PATH", os.defpath).split(":")
    for folder in folders:
        path = os.path.join(cwd, folder, program)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return os.path.abspath(path)
    return None


def default_python(variables: Mapping[str, str], cwd: str) -> str | None:
    return which("python3", variables, cwd) or which("python", variables, cwd)


def find_shell() -> str:
    return which("bash", os.environ) or which("bash", {}) or "/bin/sh"


def python_entry(argv: Sequence[str]) -> list[str] | None:
    """The script, or `-m` and the module, if a fork can run this. Only `-u` may come before."""
    if not argv or not re.fullmatch(r"python[0-9.]*", os.path.basename(argv[0])):
        return None
    words = list(argv[2:] if argv[1:2] == ["-u"] else argv[1:])
    if words[:1] == ["-m"]:
        return words[:2] if words[1:] else None
    is_source = words and not re.search(r"^-|\.(pyc|pyz|zip|egg|pex)$", words[0])
    return words[:1] if is_source else None
