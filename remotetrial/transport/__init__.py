"""Running a command on a machine and holding its pipes: here, or over SSH."""

from .base import Channel, Prompt, Transport
from .bootstrap import boot
from .connector import Connector
from .terminal import terminal_prompt

__all__ = ["Channel", "Connector", "Prompt", "Transport", "boot", "terminal_prompt"]
