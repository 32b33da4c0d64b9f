"""`report` and `view`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ...record import RunFolder
from ..page import serve, write_report
from ..text import say


def report(arguments: Namespace) -> None:
    target = Path(arguments.output).expanduser()
    write_report(RunFolder.find(arguments.run), target)
    say(f"Wrote {target}")


def view(arguments: Namespace) -> None:
    serve(RunFolder.find(arguments.run), arguments.port, say)
