"""The API for asyncio, and all that the blocking one shares with it."""

from .core import Dispatcher
from .search import AsyncSearch
from .trial import AsyncTrial

__all__ = ["AsyncSearch", "AsyncTrial", "Dispatcher"]
