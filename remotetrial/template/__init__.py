"""A trial's command: its placeholders, and how parameters fill them."""

from .template import Rendered, Template

__all__ = ["Rendered", "Template"]
