"""Importing asyncssh, which is slow and talkative."""

from __future__ import annotations

import importlib
import logging
import warnings


def load_asyncssh() -> None:
    """Safe in a thread, which `warnings.catch_warnings` is not."""
    warnings.filterwarnings("ignore", module=r"asyncssh\.")
    logger = logging.getLogger("asyncssh")
    if logger.level == logging.NOTSET:
        # It narrates each connection at INFO, the level at which many programs log.
        logger.setLevel(logging.ERROR)
    importlib.import_module("asyncssh")
