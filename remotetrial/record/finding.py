"""Finds runs among this computer's: by what a user calls one, or by the GPUs that they hold."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import ConfigError, RunError
from .folder import RunFolder, listed_ids
from .reader import Reader


def readers(folders: Iterable[RunFolder]) -> Iterator[Reader]:
    """Of those that can be read. Each is closed when the next is asked for."""
    for folder in folders:
        with contextlib.suppress(RunError), Reader(folder) as reader:
            yield reader


def find_run(run: str | os.PathLike[str] | None) -> RunFolder:
    """By its folder, its id, its name, or the start of its id if no other id starts so."""
    try:
        return RunFolder.find(run)
    except ConfigError:
        if not (isinstance(run, str) and run):
            raise
        for reader in readers(reversed(RunFolder.all())):
            if reader.meta.name == run:
                return reader.folder
        if os.path.isfile(run):
            raise ConfigError(f"{run} is a file, not a run. {_instead_of(run)}") from None
        ids = sorted(each for each in listed_ids() if each.startswith(run))
        if not ids:
            raise
    if len(ids) > 1:
        raise ConfigError(
            f"Several ids start with {run}, such as {ids[0]} and {ids[1]}. Give more."
        )
    return RunFolder.find(ids[0])


def find_runs(runs: Iterable[str]) -> list[RunFolder]:
    """Each once, or the latest if none is named."""
    folders = [find_run(each) for each in runs] or [find_run(None)]
    return list({folder.path: folder for folder in folders}.values())


def _instead_of(config: str) -> str:
    for reader in readers(reversed(RunFolder.all())):
        with contextlib.suppress(OSError):
            if os.path.samefile(reader.meta.source or "", config):
                return f"The latest run of that config is {reader.meta.id}: give that id."
    return "Give a run's id from `remotetrial ls`, or start a run with `remotetrial run`."


def latest_unfinished() -> str | None:
    """The id of the latest run that waits for a `resume`."""
    for reader in readers(reversed(RunFolder.all())):
        if reader.state() in ("stopped", "interrupted"):
            return reader.meta.id
    return None


def name_our_trials(machines: list[dict[str, Any]]) -> None:
    """Gives each GPU of a listing its `trials`: those of this computer's live runs."""
    ours = defaultdict(list)
    for reader in readers(each for each in RunFolder.all() if each.is_live()):
        for attempt in reader.attempts(open_only=True):
            trial = {"run": reader.meta.id, "name": reader.meta.name, "trial": attempt.trial}
            for place in attempt.places if attempt.started and not attempt.ended else ():
                for uuid in place["uuids"]:
                    ours[uuid].append(trial)
    for machine in machines:
        for gpu in machine["gpus"]:
            gpu["trials"] = ours[gpu["uuid"]]
