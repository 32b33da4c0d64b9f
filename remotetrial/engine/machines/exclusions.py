"""Why a machine, or some of its GPUs, may take no new trials for now."""

from __future__ import annotations

import enum
from collections.abc import Callable

from ...scheduler import SetAside


class Cause(enum.IntEnum):
    """The kinds of exclusion. Where several hold, the user is told of the last in this order."""

    TROUBLE = enum.auto()  # it could not start a trial, and rests for some seconds
    SUSPECT = enum.auto()  # trials keep failing there, and one is tried elsewhere
    BROKEN = enum.auto()  # that one worked elsewhere
    YIELDED = enum.auto()  # another user's run is about to take it
    RELEASED = enum.auto()  # by `remotetrial release`
    LEAVING = enum.auto()  # it was taken off the list, or its Slurm job is ending


class Exclusions:
    """One machine's exclusions. Only this sends `SetAside`, so lifting one never lifts another."""

    def __init__(self, machine: str, tell: Callable[[SetAside], None]) -> None:
        self._machine = machine
        self._tell = tell
        self._reasons: dict[tuple[Cause, tuple[str, ...]], str] = {}

    def add(self, cause: Cause, reason: str, gpus: tuple[str, ...] = ()) -> None:
        """With no `gpus`, it holds for the whole machine."""
        self._reasons[cause, gpus] = reason
        self._tell_of(gpus)

    def lift(self, cause: Cause, gpus: tuple[str, ...] = ()) -> None:
        if self._reasons.pop((cause, gpus), None) is not None:
            self._tell_of(gpus)

    def has(self, cause: Cause, gpus: tuple[str, ...] = ()) -> bool:
        return (cause, gpus) in self._reasons

    def reason(self, gpu: str | None = None) -> str | None:
        """Why that GPU itself, or else the whole machine, is excluded."""
        keys = [key for key in self._reasons if (gpu in key[1] if gpu else not key[1])]
        return self._reasons[max(keys)] if keys else None

    def clear(self) -> None:
        """For a host that is gone, so that it cannot exclude a later one of the same name."""
        for key in list(self._reasons):
            self.lift(*key)

    def _tell_of(self, gpus: tuple[str, ...]) -> None:
        for gpu in gpus or (None,):
            for_good = gpu is None and self.has(Cause.LEAVING)
            self._tell(SetAside(self._machine, gpu, self.reason(gpu), hopeless=for_good))
