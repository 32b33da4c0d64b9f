"""A run's folder: its journal, its trials' files, and the inbox of a live run."""

from .folder import RunFolder
from .journal import Journal
from .reader import Reader

__all__ = ["Journal", "Reader", "RunFolder"]
