"""The view's machines: who is on each GPU, or one mark for each GPU where room is short."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ...model.status import MachineStatus
from ...model.wording import count_text
from .lines import Ruler

_STYLES = {"ours": "green", "others": "yellow", "free": "dim", "barred": "red"}
_MARKS = {"ours": "#", "others": "o", "free": ".", "barred": "x"}
_LEGEND = {"ours": "this run", "others": "others", "free": "free", "barred": "not usable"}
_GPU = ("  GPU", "dim")
_LONGEST_NAME = 22
_LONGEST_WHO = 12


def machine_lines(ruler: Ruler, machines: Sequence[MachineStatus], most: int) -> list[Text]:
    if not machines or most < 1:
        return []
    if len(machines) <= most and len(lines := _in_full(ruler, machines)) <= most:
        return lines
    return _in_brief(ruler, machines, most)


def _names(ruler: Ruler, machines: Sequence[MachineStatus]) -> list[str]:
    names = [ruler.name(each.name, _LONGEST_NAME) for each in machines]
    width = max(map(cell_len, names), default=0)
    return [set_cell_size(name, width) for name in names]


def _trouble(ruler: Ruler, name: str, machine: MachineStatus) -> Text:
    style = "red" if machine.state in ("failed", "unreachable") else "yellow"
    reason = f": {machine.reason}" if machine.reason else ""
    return ruler.line((name, "bold"), "  ", (machine.state, style), reason)


def _in_full(ruler: Ruler, machines: Sequence[MachineStatus]) -> list[Text]:
    lines = []
    gpus = [gpu for each in machines for gpu in each.gpus]
    digits = max((len(str(gpu.index)) for gpu in gpus), default=1)
    for name, machine in zip(_names(ruler, machines), machines, strict=True):
        if machine.state != "up":
            lines.append(_trouble(ruler, name, machine))
        elif not machine.gpus:
            rest = "login node" if machine.is_login else "idle"
            work = count_text(machine.trials, "trial") if machine.trials else rest
            lines.append(ruler.line((name, "bold"), "  ", work))
        each_line = max(1, (ruler.width - cell_len(name) - 4) // (digits + _LONGEST_WHO + 2))
        for first in range(0, len(machine.gpus) if machine.state == "up" else 0, each_line):
            parts = [(" " * (cell_len(name) + 5), "")] if first else [(name, "bold"), _GPU]
            for gpu in machine.gpus[first : first + each_line]:
                who = set_cell_size(ruler.cut(gpu.who, _LONGEST_WHO), _LONGEST_WHO)
                parts += [(f" {gpu.index:>{digits}} ", "dim"), (who, _STYLES[gpu.use])]
            lines.append(ruler.line(*parts))
    return lines


def _in_brief(ruler: Ruler, machines: Sequence[MachineStatus], most: int) -> list[Text]:
    """Totals, then the machines in trouble, then as many of the others as fit."""
    well = [each for each in machines if each.state == "up"]
    troubled = [each for each in machines if each.state != "up"]
    troubled.sort(key=lambda each: each.state == "connecting")
    lines = _totals(ruler, machines, well)[:most]
    shown = troubled[: max(0, most - len(lines) - 1) // (3 if well else 1)]
    lines += map(_trouble, [ruler] * len(shown), _names(ruler, shown), shown)
    rows, hidden = most - len(lines), len(troubled) - len(shown)
    if rows < 1:
        return lines
    widest = max((len(each.gpus) or len(str(each.trials)) for each in well), default=0)
    names = _names(ruler, well)
    width = cell_len(names[0]) + widest + 3 if names else 1
    columns = max(1, (ruler.width + 2) // width)
    if hidden or len(well) > rows * columns:
        rows -= 1
        hidden += max(0, len(well) - rows * columns)
    for first in range(0, min(len(well), rows * columns), columns):
        parts: list[tuple[str, str]] = []
        for name, machine in zip(names[first : first + columns], well[first:], strict=False):
            marks = [(_MARKS[gpu.use], _STYLES[gpu.use]) for gpu in machine.gpus]
            marks = marks or [(digit, "green") for digit in str(machine.trials)]
            parts += [(f"{name} ", ""), *marks, (" " * (widest - len(marks) + 2), "")]
        lines.append(ruler.line(*parts))
    if hidden:
        lines.append(ruler.line((f"and {hidden} more: see `remotetrial status`", "dim")))
    return lines


def _totals(
    ruler: Ruler, machines: Sequence[MachineStatus], well: list[MachineStatus]
) -> list[Text]:
    states = collections.Counter(each.state for each in machines)
    listed = ", ".join(f"{count} {state}" for state, count in states.most_common())
    lines = [ruler.line((count_text(len(machines), "machine"), "bold"), f": {listed}")]
    if uses := collections.Counter(gpu.use for each in well for gpu in each.gpus):
        parts = [(count_text(uses.total(), "GPU"), "bold"), (":", "")]
        for use in sorted(uses, key=list(_MARKS).index):
            parts += [(f" {_MARKS[use]}", _STYLES[use]), (f" {uses[use]} {_LEGEND[use]}  ", "")]
        lines.append(ruler.line(*parts))
    return lines
