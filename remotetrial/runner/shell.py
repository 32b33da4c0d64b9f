"""Finds programs as a shell would."""

from __future__ import annotations

import os
from collections.abc import Mapping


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
