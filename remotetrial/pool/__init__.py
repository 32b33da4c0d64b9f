"""The blocking API. Its engine runs on a thread of its own, so it works beside any event loop."""

from .core import Pool
from .handles import Search, Trial

__all__ = ["Pool", "Search", "Trial"]
