"""Hides the warnings and Optuna log lines of the worker's thread.

`warnings.catch_warnings` and `optuna.logging.set_verbosity` act on the whole process, where the
user may be running studies of their own.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import warnings
from collections.abc import Iterator
from typing import Any

_this_thread = threading.local()


def _is_silent() -> bool:
    return getattr(_this_thread, "silent", False)


class _MatchesSilentThreads(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_silent()


class _AnyWarningOfOurs(Warning, metaclass=_MatchesSilentThreads):
    """A category that holds every warning on a silent thread, and none elsewhere."""


_RULE = ("ignore", None, _AnyWarningOfOurs, None, 0)


class Silence(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._loggers: list[logging.Logger] = []
        self._known = 0

    def filter(self, record: logging.LogRecord) -> bool:
        return not _is_silent()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._cover_new_loggers()
        # Not `simplefilter`, which makes Python show the user's "once only" warnings again.
        rules: Any = warnings.filters
        rules.insert(0, _RULE)
        _this_thread.silent = True
        try:
            yield
        finally:
            _this_thread.silent = False
            with contextlib.suppress(ValueError):  # someone has reset the filters meanwhile
                rules.remove(_RULE)

    def close(self) -> None:
        for logger in self._loggers:
            logger.removeFilter(self)

    def _cover_new_loggers(self) -> None:
        """A logger's filter does not apply to its children, so each of them gets one."""
        everyone = logging.root.manager.loggerDict
        if len(everyone) == self._known:
            return
        self._known = len(everyone)
        self._loggers = [
            logger
            for name, logger in everyone.copy().items()
            if name.partition(".")[0] == "optuna" and isinstance(logger, logging.Logger)
        ]
        for logger in self._loggers:
            logger.addFilter(self)
