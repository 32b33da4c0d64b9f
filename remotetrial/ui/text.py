"""Values and messages as a terminal should show them. No control character gets through."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from collections.abc import Mapping, Sequence

from ..model.wording import going_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..model.results import Result

UNREACHED = (
    "It had not reached the machines yet. What runs there goes on, until `remotetrial stop`."
)

_OF_THE_SEARCH = ("TRIAL_BUDGET", "load_checkpoint_dir", "save_checkpoint_dir")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], _COLOUR.sub("", text))


def one_line(text: str) -> str:
    return re.sub(r"[\t\n\u2028\u2029]\s*", " ", harmless(text))


def say(text: str = "") -> None:
    """For progress: a reader that has gone away must not end the run."""
    with contextlib.suppress(OSError):
        print(harmless(text), flush=True)


def complain(text: str) -> None:
    with contextlib.suppress(OSError):
        print(harmless(text), file=sys.stderr, flush=True)


def value_text(value: Any, digits: int = 6) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if isinstance(value, str) and re.fullmatch(r"[\w./+:@-]+", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def parameters_text(parameters: Mapping[str, Any], digits: int = 6) -> str:
    """One line. A name is quoted as a value would be."""
    pairs = parameters.items()
    return " ".join(f"{value_text(name)}={value_text(value, digits)}" for name, value in pairs)


def numbers_text(numbers: Sequence[int]) -> str:
    """Such as `0 to 4, 9`."""
    have = set(numbers)
    firsts, lasts = ([n for n in sorted(have) if n + step not in have] for step in (-1, 1))
    return ", ".join(
        str(a) if a == b else f"{a} to {b}" for a, b in zip(firsts, lasts, strict=True)
    )


def place_text(machine: str, gpus: Sequence[int | str]) -> str:
    return f"{machine}, GPU {','.join(map(str, gpus))}" if gpus else machine


def best_lines(best: Result) -> list[str]:
    """The best trial, with each reason to doubt it."""
    lines = [f"Best: trial {best.number}, value {value_text(best.value)}"]
    lines += [f"  {parameters_text(best.parameters)}"] if best.parameters else []
    return lines + [f"  Warning: {text}" for text in best.warnings]


def schedule_lines(steps: Sequence[tuple[int, Mapping[str, Any]]]) -> list[str]:
    """For trials that each went on from the one before: a line wherever the parameters changed."""
    lines, before = [], None
    for step, (number, parameters) in enumerate(steps):
        own = {name: value for name, value in parameters.items() if name not in _OF_THE_SEARCH}
        if own != before:
            lines.append(f"from generation {step + 1} (trial {number}): {parameters_text(own)}")
        before = own
    return lines if len(lines) > 1 else []


def counts_text(counts: Mapping[str, int]) -> str:
    order = ("succeeded", "failed", "pruned", "cancelled", "running", "waiting")
    return ", ".join(f"{counts[each]} {each}" for each in order if counts.get(each)) or "no trials"


def resume_hints(
    run: str, state: str, counts: Mapping[str, int], reserve_ends: Mapping[str, float]
) -> list[str]:
    """What to know of a run that is not live, and may not be over."""
    hints = []
    if state == "interrupted":
        hints.append(f"Its dispatcher is gone. Carry on with: remotetrial resume {run}")
    elif state == "stopped":
        hints.append(f"Carry on with: remotetrial resume {run}")
    if state != "running" and counts["running"]:
        hints.append(
            "The trials that were left running may have ended since. `resume` collects them."
        )
    if state != "running" and (text := going_on(reserve_ends)):
        hints.append(text.strip())
    return hints


def stale_text(run: str) -> str:
    """For whoever asks an interrupted run for its best."""
    return (
        f"Run {run} was interrupted, and better trials may have ended since. "
        f"`remotetrial resume {run}` collects them."
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
