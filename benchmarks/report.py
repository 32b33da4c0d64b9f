"""Prints stored results as Markdown, and draws the cases that have peers."""

from __future__ import annotations

import argparse
import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from .results import US, Table, figure, targets_markdown
from .setting import RESULTS

PLOT = Path(__file__).parents[1] / "docs/images/benchmarks.png"
_DRAWN = ("rate", "gap", "start")
_OURS, _PEERS, _LIMIT = "#2563eb", "#94a3b8", "#dbe1e8"


def draw(lines: Sequence[Sequence[Table]], path: Path) -> None:
    """One panel for each table: medians as bars from zero, and ranges as whiskers."""
    from matplotlib.figure import Figure

    columns = max(map(len, lines))
    page = Figure(figsize=(5.5 * columns, 2.6 * len(lines)), layout="constrained")
    for row, tables in enumerate(lines):
        for column, table in enumerate(tables):
            axes = page.add_subplot(len(lines), columns, row * columns + column + 1)
            middles = {name: statistics.median(each) for name, each in table.rows.items()}
            for place, (name, middle) in enumerate(middles.items()):
                is_limit = name.startswith(table.reference or name)
                colour = _OURS if name.startswith(US) else _LIMIT if is_limit else _PEERS
                least, most = min(table.rows[name]), max(table.rows[name])
                axes.barh(place, middle, color=colour, xerr=[[middle - least], [most - middle]])
                axes.text(most, place, f"  {figure(middle)}", va="center", fontsize=9)
            axes.set_yticks(range(len(middles)), list(middles), fontsize=9)
            axes.set_title(f"{table.title} ({table.unit}; {table.better} is better)", fontsize=10)
            axes.invert_yaxis()
            axes.margins(x=0.18)
            axes.set_xticks([])
            axes.tick_params(length=0)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    page.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=RESULTS)
    parser.add_argument("--plot", type=Path, default=PLOT, metavar="FILE", help="needs matplotlib")
    arguments = parser.parse_args()
    if not arguments.results.is_file():
        parser.error(f"{arguments.results} does not exist. Run `python -m benchmarks` first")
    stored = json.loads(arguments.results.read_text())
    cases = {name: list(map(Table.from_json, case["tables"])) for name, case in stored.items()}
    tables = [table for each in cases.values() for table in each]
    for setting in dict.fromkeys(case["setting"] for case in stored.values()):
        names = [f"{n} ({c['seconds']} s)" for n, c in stored.items() if c["setting"] == setting]
        print(f"Measured on {setting}: {', '.join(names)}.\n")
    print("Each cell is the median of the rounds, with their range.\n")
    print(targets_markdown(tables), *(table.markdown() for table in tables), sep="\n\n")
    if drawn := [cases[name] for name in _DRAWN if name in cases]:
        draw(drawn, arguments.plot)


if __name__ == "__main__":
    main()
