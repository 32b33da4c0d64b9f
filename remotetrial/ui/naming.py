"""The trial that a command's RUN and TRIAL arguments name."""

from __future__ import annotations

import os
import re

from ..errors import ConfigError
from ..record import Reader
from .text import complain, stale_text


def is_trial(word: str | None) -> bool:
    return bool(word and re.fullmatch("best|[0-9]+", word) and not os.path.isdir(word))


def run_and_trial(run: str | None, trial: str | None) -> tuple[str | None, str | None]:
    """Either may be left out, as in `logs 3` and `logs k3x9f2ab`."""
    return (None, run) if trial is None and is_trial(run) else (run, trial)


def only_trial(reader: Reader) -> int | None:
    """Its number, if the run will never have a second."""
    if reader.meta.is_job:
        return 0
    return 0 if reader.next_number() + reader.undrawn() == 1 else None


def trial_number(reader: Reader, text: str | None) -> int:
    if text is None:
        if only_trial(reader) is None:
            raise ConfigError(f"Say which trial of run {reader.meta.id}: a number, or `best`.")
        text = "0"
    if text == "best":
        if reader.state() == "interrupted":
            complain(stale_text(reader.meta.id))
        if best := reader.best():
            return best.number
        goal = reader.goal(reader.main_group())
        cause = "no trial has succeeded with a value" if goal else "the run has no `goal`"
        raise ConfigError(f"There is no best trial, because {cause}. Give a trial's number.")
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ConfigError(f"{text!r} is no trial. Give a trial's number, or `best`.")
    if is_to_come(reader, int(text)):
        raise ConfigError(not_started(reader, int(text)))
    return reader.trial(int(text)).number


def is_to_come(reader: Reader, number: int) -> bool:
    """It has no parameters yet, and so no record."""
    is_first = number == 0 == reader.next_number() and reader.folder.is_live()
    return is_first or 0 <= number - reader.next_number() < reader.undrawn()


def not_started(reader: Reader, number: int) -> str:
    if reader.reserve_ends() and not reader.folder.is_live():
        return f"Trial {number} has not been heard of. If it has run, `resume` collects it."
    return f"Trial {number} has not started. `remotetrial status` says why."
