"""Chooses each trial's parameters, and says which trials to stop early."""

from .explorer import Explorer
from .guessing import Guesses
from .parts import NoPoint, Past, Point
from .repeats import explorer_for
from .warm import WarmStart, read_lessons

__all__ = [
    "Explorer",
    "Guesses",
    "NoPoint",
    "Past",
    "Point",
    "WarmStart",
    "explorer_for",
    "read_lessons",
]
