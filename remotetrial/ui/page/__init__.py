"""A run as one page: a file that works offline, or live on loopback."""

from .report import write_report
from .server import serve

__all__ = ["serve", "write_report"]
