"""The run that a RUN argument names."""

from __future__ import annotations

import contextlib
import os

from ..errors import ConfigError, RunError
from ..record import Reader, RunFolder
from ..record.folder import JOURNAL, runs_home


def find_run(text: str | None) -> RunFolder:
    """Also by the start of its id, if no other id starts so."""
    try:
        return RunFolder.find(text)
    except ConfigError:
        if not text:
            raise
        if os.path.isfile(text):
            raise ConfigError(f"{text} is a file, not a run. {_instead_of(text)}") from None
        ids = sorted(each.parent.name for each in runs_home().glob(f"*/{JOURNAL}"))
        ids = [each for each in ids if each.startswith(text)]
        if not ids:
            raise
    if len(ids) > 1:
        raise ConfigError(
            f"Several ids start with {text}, such as {ids[0]} and {ids[1]}. Give more."
        )
    return RunFolder.find(ids[0])


def _instead_of(config: str) -> str:
    for folder in reversed(RunFolder.all()):
        with contextlib.suppress(RunError, OSError), Reader(folder) as reader:
            if os.path.samefile(reader.meta.source or "", config):
                return f"The latest run of that config is {reader.meta.id}: give that id."
    return "Give a run's id from `remotetrial ls`, or start a run with `remotetrial run`."


def latest_unfinished() -> str | None:
    """The id of the latest run that waits for a `resume`."""
    for folder in reversed(RunFolder.all()):
        with contextlib.suppress(RunError), Reader(folder) as reader:
            if reader.state() in ("stopped", "interrupted"):
                return reader.meta.id
    return None
