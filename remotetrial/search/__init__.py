"""Chooses each trial's parameters, and says which trials to stop early."""

from .explorer import Explorer
from .guessing import Guesses
from .parts import NoPoint, Past, Point

__all__ = ["Explorer", "Guesses", "NoPoint", "Past", "Point"]
