"""A run's progress as a view that redraws itself, for a terminal."""

from .display import Live, suits_terminal

__all__ = ["Live", "suits_terminal"]
