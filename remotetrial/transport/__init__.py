"""Running a command on a machine and holding its pipes: here, or over SSH."""

from .base import Channel, Prompt, Transport
from .bootstrap import boot
from .connector import Connector
from .refusals import refuse_local, refuse_simulation
from .terminal import terminal_prompt

__all__ = [
    "Channel",
    "Connector",
    "Prompt",
    "Transport",
    "boot",
    "refuse_local",
    "refuse_simulation",
    "terminal_prompt",
]
