"""Every error that remotetrial raises on purpose. The text says where, what and what next."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .model.results import Result
    from .runner.protocol import Code


class Error(Exception):
    """The base of all remotetrial's errors."""


class ConfigError(Error):
    """A wrong call, a bad config, or a request that no machine can ever meet."""


class MachineError(Error):
    """A machine cannot be used."""


class UnreachableError(MachineError):
    """A machine did not answer, or the link to it broke. Trying again is safe and may help."""


class RemoteError(MachineError):
    """A step failed on a machine. Callers branch on its `code`, never on its text."""

    def __init__(self, message: str, code: Code | None = None) -> None:
        super().__init__(message)
        self.code = code


class RunError(Error):
    """A run's folder is missing, in use, too new, or cannot be written."""


class TrialError(Error):
    """A trial did not succeed. The text has the remote traceback or the end of the log."""

    result: Result
    """The trial's record."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type[TrialError], tuple[str, Result]]:
        return type(self), (str(self), self.result)


class MissingExtra(Error, ImportError):
    """An optional package is not installed."""

    def __init__(self, user: str, extra: str) -> None:
        super().__init__(f"{user} needs {extra}. Install it: pip install {extra}")
