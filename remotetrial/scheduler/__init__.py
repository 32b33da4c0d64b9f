"""Decides which trial starts where, and says why the others wait. No I/O, clock or asyncio.

Events go in through `Scheduler.apply`, and orders come out of `Scheduler.decide`.
"""

from .explain import ABOUT_TO_START
from .messages import (
    Began,
    Claim,
    Elastic,
    Event,
    GpusRead,
    Limited,
    MachineDown,
    MachineRemoved,
    MachineSet,
    MachineUp,
    Order,
    Paced,
    Place,
    Prepared,
    Promoted,
    Recall,
    Refuse,
    Released,
    Request,
    SendAhead,
    SetAside,
    Start,
    Unprepared,
    Wanted,
    Watch,
)
from .scheduler import Scheduler

__all__ = [
    "ABOUT_TO_START",
    "Began",
    "Claim",
    "Elastic",
    "Event",
    "GpusRead",
    "Limited",
    "MachineDown",
    "MachineRemoved",
    "MachineSet",
    "MachineUp",
    "Order",
    "Paced",
    "Place",
    "Prepared",
    "Promoted",
    "Recall",
    "Refuse",
    "Released",
    "Request",
    "Scheduler",
    "SendAhead",
    "SetAside",
    "Start",
    "Unprepared",
    "Wanted",
    "Watch",
]
