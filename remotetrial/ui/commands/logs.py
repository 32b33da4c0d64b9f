"""`logs`: prints a trial's output, and can follow it."""

from __future__ import annotations

import shutil
import sys
import time
from argparse import Namespace

from ...errors import ConfigError
from ...record import Reader, RunFolder
from ..finding import find_run
from ..text import complain


def trial_number(reader: Reader, text: str) -> int:
    """The trial that a TRIAL argument names."""
    if text == "best":
        if best := reader.best():
            return best.number
        goal = reader.goal(reader.main_group())
        cause = "no trial has succeeded with a value" if goal else "the run has no `goal`"
        raise ConfigError(f"There is no best trial, because {cause}. Give a trial's number.")
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ConfigError(f"{text!r} is no trial. Give a trial's number, or `best`.")
    if 0 <= int(text) - reader.next_number() < reader.undrawn():
        raise ConfigError(_not_started(reader, int(text)))
    return reader.trial(int(text)).number


def _not_started(reader: Reader, number: int) -> str:
    if reader.reserve_ends() and not reader.folder.is_live():
        return f"Trial {number} has not been heard of. If it has run, `resume` collects it."
    return f"Trial {number} has not started. `remotetrial status` says why."


def _check_rank(reader: Reader, number: int, rank: int) -> None:
    keys = reader.groups()[reader.trial(number).group]["config"]
    count = keys.get("ranks", 1) * keys.get("nodes", 1)
    if not 0 <= rank < count:
        known = f"Its ranks are 0 to {count - 1}" if count > 1 else "Leave `--rank` out"
        raise ConfigError(f"Trial {number} has no log of rank {rank}. {known}.")


def logs(arguments: Namespace) -> None:
    folder = find_run(arguments.run)
    with Reader(folder) as reader:
        number = trial_number(reader, arguments.trial)
        _check_rank(reader, number, arguments.rank)
        follower = Follower(folder, number, arguments.rank)
        if not reader.trial(number).attempts:
            complain(_not_started(reader, number))

        def is_open() -> bool:
            return reader.trial(number).state in ("waiting", "running")

        while arguments.follow and is_open() and folder.is_live():
            follower.copy()
            time.sleep(0.1)
        follower.copy()
        if not folder.is_live() and is_open():
            complain("The run is not live, so no more output arrives. See `resume`.")


class Follower:
    """Copies a trial's logs to our own streams as they grow.

    Logs pass through unchanged, as with `cat`. A retry's log follows its predecessor's.
    """

    def __init__(self, folder: RunFolder, trial: int, rank: int = 0) -> None:
        self._targets = {
            folder.stream(trial, "stdout", rank): sys.stdout.buffer,
            folder.stream(trial, "stderr", rank): sys.stderr.buffer,
        }
        self._offsets: dict[tuple[object, int], int] = {}  # by path and inode

    def copy(self) -> None:
        for path, target in self._targets.items():
            try:
                with path.open("rb") as log:
                    key = path, path.stat().st_ino
                    log.seek(self._offsets.get(key, 0))
                    shutil.copyfileobj(log, target)
                    self._offsets[key] = log.tell()
            except FileNotFoundError:
                continue
            target.flush()
