"""`report` and `view`: a run's page, as a file or served live."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ...errors import ConfigError
from ..finding import find_run
from ..page import serve, write_report
from ..text import say


def report(arguments: Namespace) -> None:
    target = Path(arguments.output).expanduser()
    if target.suffix.lower() in (".pdf", ".png", ".csv", ".json"):
        raise ConfigError(
            f"A report is an HTML page, so name it {target.stem}.html. A browser can print it, and "
            "`remotetrial export` gives CSV or JSON."
        )
    write_report(find_run(arguments.run), target)
    say(f"Wrote {target}")


def view(arguments: Namespace) -> None:
    serve(find_run(arguments.run), arguments.port, say)
