"""Measures remotetrial beside its peers on real sshd, and prints ratios with their spread.

Exit status: 0 when every target that was measured is met, 3 when one is missed, and 1 when a
measurement failed. `python -m benchmarks.report` turns the results into tables and a plot.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import sys
import time
from pathlib import Path

import attrs

import remotetrial

from . import network
from .cases import CASES
from .options import Options
from .results import Absent, Table, Unmeasured, targets_markdown
from .setting import RESULTS, describe


def _arguments() -> argparse.Namespace:
    listed = (f"  {name:<10} {case.__doc__}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["cases:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="default: all")
    add("--quick", action="store_true", help="tiny sizes, only to see that it works")
    add("--rounds", type=int, metavar="N", help="instead of each case's own number")
    add("--round-trip", type=int, action="append", metavar="MS", help="default: 0 and 50")
    add("--without", action="append", default=[], metavar="NAME", help="leave out such rows")
    add("--peers", type=Path, default=Path("/opt/peers"), help="where install-peers.sh put them")
    add("--out", type=Path, metavar="FILE", help="default, for a case in full: " + RESULTS.name)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no case is named {unknown[0]}; choose from {', '.join(CASES)}")
    if (arguments.rounds or 1) < 1 or min(arguments.round_trip or [0]) < 0:
        parser.error("--rounds must be at least 1, and --round-trip at least 0")
    return arguments


def _save(path: Path, case: str, entry: object) -> None:
    """The other cases' results stay, so that one case can be measured again."""
    stored = json.loads(path.read_text()) if path.exists() else {}
    stored[case] = entry
    path.write_text(json.dumps({k: stored[k] for k in CASES if k in stored}, indent=1) + "\n")


def main() -> int:
    arguments = _arguments()
    if why := network.obstacle():
        sys.exit(f"The benchmarks cannot run here: {why}.")
    network.isolate("benchmarks", sys.argv[1:])
    compileall.compile_dir(Path(remotetrial.__file__).parent, quiet=2)  # as an installer would
    options = Options(
        peers=arguments.peers.absolute(),
        quick=arguments.quick,
        rounds=arguments.rounds,
        round_trips=tuple(arguments.round_trip or (0, 50)),
        without=tuple(arguments.without),
    )
    is_partial = arguments.quick or arguments.round_trip or arguments.without
    out = arguments.out or (None if is_partial else RESULTS)
    everything: list[Table] = []
    for case in arguments.cases or CASES:
        began, load, tables = time.monotonic(), os.getloadavg()[0], []
        try:
            for table in CASES[case](options):
                tables.append(table)
                print(table.markdown(), end="\n\n", flush=True)
        except Unmeasured as error:
            kind = "skipped" if isinstance(error, Absent) else "failed"
            tables.append(Table(case, "", "lower", **{kind: {case: str(error)}}))
            print(tables[-1].markdown(), end="\n\n", flush=True)
        seconds = round(time.monotonic() - began)
        for name, reason in (each for table in tables for each in table.failed.items()):
            print(f"{name} failed: {reason}", file=sys.stderr)
        print(f"{case} took {seconds} s; the load before it was {load:.1f}.\n", flush=True)
        everything += tables
        if out:
            facts = {"setting": describe(options), "seconds": seconds, "load": round(load, 2)}
            _save(out, case, {**facts, "tables": list(map(attrs.asdict, tables))})
    print(targets_markdown(everything))
    if any(table.failed for table in everything):
        return 1
    verdicts = [table.verdict(target) for table in everything for target in table.targets]
    return 3 if "missed" in verdicts and not options.quick else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
