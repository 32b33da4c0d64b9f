"""`logs`: prints a trial's output, and can follow it."""

from __future__ import annotations

import time
from argparse import Namespace

from ...errors import ConfigError
from ...record import Reader
from ...record.finding import find_run
from ..following import Follower
from ..naming import is_to_come, not_started, only_trial, run_and_trial, trial_number
from ..text import complain


def _check_rank(reader: Reader, number: int, rank: int) -> None:
    keys = reader.groups()[reader.trial(number).group]["config"]
    count = keys.get("ranks", 1) * keys.get("nodes", 1)
    if not 0 <= rank < count:
        known = f"Its ranks are 0 to {count - 1}" if count > 1 else "Leave `--rank` out"
        raise ConfigError(f"Trial {number} has no log of rank {rank}. {known}.")


def _await_record(reader: Reader, trial: str | None) -> None:
    number = only_trial(reader) if trial is None else int(trial) if trial.isdecimal() else None
    if number is not None and is_to_come(reader, number) and reader.folder.is_live():
        complain(not_started(reader, number))
        while is_to_come(reader, number) and reader.folder.is_live():
            time.sleep(0.1)


def logs(arguments: Namespace) -> None:
    run, trial = run_and_trial(arguments.run, arguments.trial)
    folder = find_run(run)
    with Reader(folder) as reader:
        if arguments.follow:
            _await_record(reader, trial)
        number = trial_number(reader, trial)
        _check_rank(reader, number, arguments.rank)
        follower = Follower(folder, number, arguments.rank)
        if not reader.trial(number).attempts:
            complain(not_started(reader, number))
        keys = reader.groups()[reader.trial(number).group]["config"]
        if (keys.get("resumable") or keys.get("resume_command")) and folder.earlier_logs(number):
            complain(f"The logs of its earlier attempts are in {folder.trial(number)}.")

        def is_open() -> bool:
            return reader.trial(number).state in ("waiting", "running")

        while arguments.follow and is_open() and folder.is_live():
            follower.copy()
            time.sleep(0.1)
        follower.copy()
        if not folder.is_live() and is_open():
            complain("The run is not live, so no more output arrives. See `resume`.")
