"""Tells a trial's own script from the shells above it and the workers below it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ..session import read_text
from . import tree

_SHELL = re.compile(r"-?(ba|da|z|k|c|tc|fi)?sh")
# They start the script and wait for it. Some would pass a signal on to its workers too.
_LAUNCHER = re.compile(
    r"(\S*/)?(python[\d.]* (-\w )*(\S*/)?)?"
    r"(time|timeout|xvfb-run|torchrun|deepspeed|accelerate launch|mpirun|mpiexec"
    r"|torch\.distributed\.(run|launch)|(conda|mamba|micromamba|uv|poetry|pixi|pdm) run)( |$)"
)
_FILTER = re.compile(r"tee|cat|[ef]?grep|sed|[gm]?awk|ts|tr|cut|tail")  # the end of a pipe


def find(roots: Iterable[int]) -> tuple[set[int], set[int]]:
    """The scripts at or below these processes, and the shells that wait for them."""
    children, scripts, shells = tree.children_by_parent(), set(), set()
    pending = list(roots)
    for pid in pending:
        words = read_text(f"/proc/{pid}/cmdline").split("\0")
        program = os.path.basename(words[0])
        is_shell, below = _SHELL.fullmatch(program), children.get(pid, [])
        if below and (is_shell or _LAUNCHER.match(" ".join([program, *words[1:]]))):
            shells.update([pid] if is_shell else [])
            pending += below
        elif not _FILTER.fullmatch(program):
            scripts.add(pid)
    return scripts, shells
