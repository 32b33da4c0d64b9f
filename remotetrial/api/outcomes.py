"""What a trial's folder adds to its record: a function's result, and the cause of a failure."""

from __future__ import annotations

import contextlib
import pickle
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any

import attrs

from ..errors import Error, TrialError
from ..inside.call import PYTHON
from ..model.results import Result
from ..record import Reader
from ..record.folder import RunFolder, tail

_LOG_LINES = 20


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Windows cannot make a machine's `Path`, so there it comes back as a pure one."""
        found = super().find_class(module, name)
        return PurePosixPath if found is PosixPath and type(Path()) is not found else found


def returned(folder: RunFolder, result: Result) -> Any:
    """What a succeeded trial's function returned. None for a command."""
    try:
        return _payload(folder, result.number, raised=False)
    except Exception as error:
        raise TrialError(
            f"Trial {result.number} succeeded, but what it returned cannot be loaded here: "
            f"{error}. Return plain values, or install what is missing.",
            result,
        ) from error


def with_value(folder: RunFolder, result: Result) -> Result:
    """A function that returned None keeps the value that it reported."""
    value = returned(folder, result) if result.state == "succeeded" else None
    return result if value is None else attrs.evolve(result, value=value)


def with_any_value(folder: RunFolder, result: Result) -> Result:
    """For lists of trials, which one unreadable result must not spoil."""
    try:
        return with_value(folder, result)
    except TrialError as error:
        return attrs.evolve(result, reason=str(error))


def failure(folder: RunFolder, result: Result) -> TrialError:
    verb = "failed" if result.state == "failed" else f"was {result.state}"
    where = f" on {result.machine}" if result.machine else ""
    reason = "" if result.reason in (None, "it was cancelled") else f": {result.reason}"
    log = _end_of_log(folder, result) if result.state == "failed" else ""
    text = f"Trial {result.number} {verb}{where}{reason}"
    return TrialError(f"{text}\n\n{log}" if log else text, result)


def raised(folder: RunFolder, result: Result) -> BaseException:
    """The function's own exception, caused by the failure. Without one, the failure."""
    error = failure(folder, result)
    with contextlib.suppress(Exception):  # many exceptions do not survive pickling
        own = _payload(folder, result.number, raised=True)
        if isinstance(own, Exception) and result.state == "failed":
            own.__cause__ = error
            return own
    return error


def _payload(folder: RunFolder, number: int, *, raised: bool) -> Any:
    try:
        file = folder.stream(number, "result").open("rb")
    except FileNotFoundError:
        return None
    with file:
        header = pickle.load(file)
        if header["raised"] != raised:
            return None
        if header["python"] not in (None, PYTHON):  # its code could crash this interpreter
            raise Error(f"it holds code pickled by {header['python']}, and this is {PYTHON}")
        return _Unpickler(file).load()


def _end_of_log(folder: RunFolder, result: Result) -> str:
    """Long enough for the whole traceback, and from the rank that failed first."""
    with Reader(folder) as reader:
        rank = reader.trial(result.number).rank
    if rank:
        return tail(folder.stream(result.number, "stderr", rank), 2 * _LOG_LINES)
    lines = _LOG_LINES
    with contextlib.suppress(Exception), folder.stream(result.number, "result").open("rb") as file:
        lines = max(lines, pickle.load(file)["lines"])
    return folder.log_tail(result.number, lines)
