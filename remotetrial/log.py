"""Debug events with fields, sent to the standard `remotetrial` logger.

Nothing is configured here. structlog is slow to import, so it loads with the first event that
someone listens to.
"""

from __future__ import annotations

import logging

_LOGGER = logging.getLogger("remotetrial")


class Logger:
    """Adds the same fields to each event."""

    def __init__(self, fields: dict[str, object]) -> None:
        self._fields = fields

    def debug(self, event: str, **fields: object) -> None:
        if _LOGGER.isEnabledFor(logging.DEBUG):
            import structlog

            processors: list[structlog.typing.Processor] = [
                structlog.processors.format_exc_info,
                structlog.processors.LogfmtRenderer(key_order=["event"]),
            ]
            structlog.wrap_logger(_LOGGER, processors).bind(**self._fields).debug(event, **fields)


def get_logger(**fields: object) -> Logger:
    return Logger(fields)
