"""`watch` and `wait`: following a run that another process holds."""

from __future__ import annotations

import time
from argparse import Namespace

from ...errors import RunError
from ...record import Reader, RunFolder
from ...record.describing import exit_status
from ...record.finding import find_run
from ..text import complain, counts_text, say

_FIRST_REMARK = 30.0
_LONGEST_PAUSE = 1800.0
_STARTING = 2.0  # from making a run's folder to taking its lock


def watch(arguments: Namespace) -> None:
    import asyncio

    from ..watching import watch_to_end

    folder = find_run(arguments.run)
    with Reader(folder) as reader:
        run = reader.meta.id
        if _is_held(reader) and not reader.meta.is_job:
            say(f"Run {run}: {counts_text(_counts(reader))}. Ctrl-C leaves it running.")
    try:
        asyncio.run(watch_to_end(folder))
    except KeyboardInterrupt:
        complain(f"It goes on. To stop it: remotetrial stop {run}")
        raise
    _conclude(folder)


def wait(arguments: Namespace) -> int:
    folder = find_run(arguments.run)
    began, due = time.monotonic(), _FIRST_REMARK
    with Reader(folder) as reader:
        _is_held(reader)
    while (is_live := folder.is_live()) or folder.hook_failure() is None:
        if time.monotonic() - began > due:
            due += min(3 * due, _LONGEST_PAUSE)
            with Reader(folder) as reader:
                what = counts_text(_counts(reader)) if is_live else "its `on_end` is running"
                why = f": {text}" if is_live and (text := reader.meta.view["obstacle"]) else "."
                complain(f"Waiting for run {reader.meta.id}: {what}{why}")
        time.sleep(0.1)
    return _conclude(folder)


def _is_held(reader: Reader) -> bool:
    """It allows for a run that was started a moment ago, as by `run &`."""
    while reader.state() == "interrupted" and not reader.meta.generation:
        if not 0 < time.time() - reader.meta.created < _STARTING:
            break
        time.sleep(0.05)
    return reader.folder.is_live()


def _counts(reader: Reader) -> dict[str, int]:
    counts = reader.counts()
    return counts | {"waiting": counts["waiting"] + reader.undrawn()}


def _conclude(folder: RunFolder) -> int:
    from ..jobs import job_summary
    from ..summary import failures, summary

    with Reader(folder) as reader:
        run, (first, last) = reader.meta.id, reader.span()
        if reader.state() == "interrupted":
            raise RunError(
                f"The dispatcher of run {run} is gone, though its trials may go on. Carry on "
                f"with: remotetrial resume {run}"
            )
        for text in filter(None, [reader.meta.error, folder.hook_failure()]):
            complain(text)
        if reader.meta.is_job:
            for line in job_summary(reader):
                complain(line)
        else:
            for line in (*failures(reader), *summary(reader, max(0, (last or 0) - (first or 0)))):
                say(line)
        return exit_status(reader)
