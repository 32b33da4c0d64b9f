"""`report` and `view`: a run's page, as a file or served live."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ...errors import ConfigError
from ...record.finding import find_runs
from ..page import serve, write_report
from ..text import say


def report(arguments: Namespace) -> None:
    target = Path(arguments.output).expanduser()
    if target.suffix.lower() in (".pdf", ".png", ".csv", ".json"):
        raise ConfigError(
            f"A report is an HTML page, so name it {target.stem}.html. A browser can print it, and "
            "`remotetrial export` gives CSV or JSON."
        )
    first, *others = find_runs(arguments.runs)
    write_report(first, target, others)
    say(f"Wrote {target}")


def view(arguments: Namespace) -> None:
    first, *others = find_runs(arguments.runs)
    serve(first, arguments.port, say, others)
