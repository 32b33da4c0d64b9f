"""Counts and times in words, for messages from any part of the program."""

from __future__ import annotations

import time
from collections.abc import Mapping


def duration_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def size_text(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1000 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.{0 if count >= 100 else 1}f}".removesuffix(".0") + f" {unit}"


def count_text(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def going_on(ends: Mapping[str, float]) -> str:
    """`ends` holds, by machine, the time after which its reserve starts nothing."""
    times = {
        name: time.strftime("%Y-%m-%d %H:%M", time.localtime(end + 59))
        for name, end in sorted(ends.items())
        if end > time.time()
    }
    return "".join(f" {name} may go on starting trials until {end}." for name, end in times.items())


def deleted_text(trial: int) -> str:
    return (
        f"The search deleted the output folder of trial {trial}, since no later trial could need "
        "it. Of such trials only the `artifacts` are kept."
    )
