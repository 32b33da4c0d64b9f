"""Reaching a run's runner on a machine, which starts it if there is none."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Sequence

from ..model.machine import LOCAL, Machine
from ..runner.protocol import Attach
from ..transport import Transport, boot
from . import bundle
from .link import Link

_LINGER = 15.0  # how long a runner with no trial waits for its dispatcher to come back


def runner_call(
    run: str, name: str, machine: Machine, epoch: Sequence[int], lineage: Sequence[str] = ()
) -> Attach:
    place = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return {
        "role": "host",
        "name": f"{run}-{place}",
        "run": run,
        "place": place,
        "work_dir": machine.work_dir,
        "is_remote": machine.host != LOCAL,
        "epoch": list(epoch),
        "lineage": list(lineage),
        "linger": _LINGER,
    }


async def attach(
    transport: Transport, machine: Machine, call: Attach, wrap: Sequence[str] = ()
) -> Link:
    modules = asyncio.get_running_loop().run_in_executor(None, bundle.modules)  # during the login
    channel = await boot(transport, bundle.loader(call), python=machine.python, wrap=wrap)
    link = Link(channel)
    try:
        channel.write(await modules)
        await link.greet()
    except BaseException:
        await link.aclose()
        raise
    return link
