"""Measurements taken in rounds, their ratios, and the targets that they are held to."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs

US = "remotetrial"


class Unmeasured(Exception):
    """A contender gave no figure. The text says why."""


class Absent(Unmeasured):
    """It is not installed, which is no failure."""


@attrs.frozen
class Target:
    """A bound on the median of a row, or of its ratios to the row `against`."""

    row: str
    sense: Literal["at least", "at most"]
    bound: float
    against: str | None = None


@attrs.define
class Table:
    """Each row has one sample for each round, so that a ratio compares neighbours in time."""

    title: str
    unit: str
    better: Literal["higher", "lower"]
    reference: str | None = None
    rows: dict[str, list[float]] = attrs.Factory(dict)
    targets: list[Target] = attrs.Factory(list)
    skipped: dict[str, str] = attrs.Factory(dict)
    failed: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Table:
        return cls(**{**stored, "targets": [Target(**each) for each in stored["targets"]]})

    def measure(self, contenders: Mapping[str, Callable[[], float]], rounds: int) -> Table:
        """They take turns, each round in the opposite order, so a drift favours nobody."""
        self.rows = {name: [] for name in contenders}
        for number in range(rounds):
            for name in list(self.rows)[:: -1 if number % 2 else 1]:
                try:
                    self.rows[name].append(contenders[name]())
                except Unmeasured as error:
                    (self.skipped if isinstance(error, Absent) else self.failed)[name] = str(error)
                    del self.rows[name]
        return self

    def samples(self, row: str, against: str | None = None) -> list[float]:
        """Empty if either row is missing."""
        if against is None:
            return self.rows.get(row, [])
        pairs = zip(self.rows.get(row, ()), self.rows.get(against, ()), strict=False)
        return [ours / theirs for ours, theirs in pairs]

    def verdict(self, target: Target) -> Literal["met", "missed", "not measured"]:
        if not (samples := self.samples(target.row, target.against)):
            return "not measured"
        middle = statistics.median(samples)
        is_met = middle >= target.bound if target.sense == "at least" else middle <= target.bound
        return "met" if is_met else "missed"

    def markdown(self) -> str:
        ratio = [f"Times {self.reference}"] if self.reference else []
        lines = [[self.title, f"{self.unit}; {self.better} is better", *ratio]]
        for name, samples in self.rows.items():
            ratios = [] if name == self.reference else self.samples(name, self.reference)
            lines.append([name, spread(samples), *([spread(ratios)] if ratio else [])])
        for word, reasons in (("skipped", self.skipped), ("failed", self.failed)):
            for name, reason in reasons.items():
                lines.append([name, f"{word}: {reason.splitlines()[0]}", *[""] * len(ratio)])
        return grid(lines)


def targets_markdown(tables: Sequence[Table]) -> str:
    lines = [["Measure", "Of", "Target", "Measured", "Verdict"]]
    for table in tables:
        for target in table.targets:
            unit = f"times {target.against}" if target.against else table.unit
            measured = spread(table.samples(target.row, target.against))
            wanted = f"{target.sense} {target.bound:g} {unit}"
            lines.append([table.title, target.row, wanted, measured, table.verdict(target)])
    return grid(lines)


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.4f}" if abs(value) < 0.01 else f"{value:#.3g}"


def spread(samples: Sequence[float]) -> str:
    """The median, with the range."""
    if len(samples) < 2:
        return "".join(map(figure, samples))
    middle, least, most = (figure(f(samples)) for f in (statistics.median, min, max))
    return f"{middle} ({least} to {most})"


def grid(lines: Sequence[Sequence[str]]) -> str:
    """A Markdown table that reads well in a terminal too."""
    cells = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)
