"""A trial's command: its placeholders, and how parameters fill them."""

from .template import Rendered, Template, without_placeholders

__all__ = ["Rendered", "Template", "without_placeholders"]
