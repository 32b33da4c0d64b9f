"""The cases by name. Each yields tables, and its docstring's first line describes it."""

from . import (
    command,
    dispatch,
    fleet,
    growth,
    halving,
    idle,
    jobs,
    packing,
    preload,
    supplies,
    transfer,
    unattended,
)

CASES = {
    "rate": dispatch.rate,
    "gap": dispatch.gap,
    "start": dispatch.start,
    "job": jobs.job,
    "queue": jobs.queue,
    "preload": preload.preload,
    "halving": halving.halving,
    "supplies": supplies.supplies,
    "transfer": transfer.transfer,
    "crowded": transfer.crowded,
    "packing": packing.packing,
    "submits": packing.submits,
    "scale": growth.scale,
    "fleet": fleet.fleet,
    "absence": unattended.absence,
    "reserve": unattended.reserve,
    "scheduler": growth.decision,
    "idle": idle.runner,
    "collector": idle.collector,
    "command": command.command,
}
