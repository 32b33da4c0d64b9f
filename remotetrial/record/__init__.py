"""A run's folder: its journal, its trials' files, and the inbox of a live run."""

from .folder import RunFolder
from .journal import Journal
from .meta import Meta
from .reader import Reader
from .record import Record, create_run

__all__ = ["Journal", "Meta", "Reader", "Record", "RunFolder", "create_run"]
