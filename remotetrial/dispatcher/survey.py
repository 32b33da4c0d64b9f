"""What the machines of a live run have: their GPUs, and room for trials."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from ..engine.core import Engine
from ..engine.host import Host
from ..engine.jobs import request_of
from ..model.settings import TrialSettings
from .desk import Desk

_PATIENCE = 60.0
_REFRESH = 2.0


async def gpus(engine: Engine) -> list[dict[str, Any]]:
    engine.check_open()
    old = {host: host.reading for host in engine.trials.fleet.hosts.values() if host.reading}
    for host in old:
        host.send({"op": "probe"})
    await settle(engine, probe=True)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_REFRESH):
            await engine.until(lambda: all(h.reading is not old[h] or not h.link for h in old))
    return [_machine(engine, host) for host in engine.trials.fleet.hosts.values()]


def _machine(engine: Engine, host: Host) -> dict[str, Any]:
    error = host.reason or (host.reading["error"] if host.reading else "it has not answered yet")
    found = () if error else host.gpus.values()
    listed = [gpu.listing(engine.run.scheduler.gpu_obstacle(host.name, gpu.uuid)) for gpu in found]
    return {"machine": host.name, "error": error, "gpus": listed}


async def slots(engine: Engine, settings: TrialSettings) -> int:
    engine.check_open()
    await settle(engine, probe=settings.gpus != 0)
    return _capacity(engine, settings)


def width(desk: Desk, settings: TrialSettings) -> int:
    """How many trials a framework should keep submitted now. Slurm grows only while some wait."""
    return max(1, desk.session.call(lambda: _capacity(desk.session.engine, settings)))


def _capacity(engine: Engine, settings: TrialSettings) -> int:
    return engine.trials.fleet.capacity(request_of(settings))


async def settle(engine: Engine, *, probe: bool) -> None:
    """Waits until each machine is known, or known to be out of reach."""

    def is_known(host: Host) -> bool:
        if probe:
            host.probe()
        return bool(host.reading or not probe) if host.state == "up" else host.state != "connecting"

    hosts = engine.trials.fleet.hosts.values()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            await engine.until(lambda: not [host for host in hosts if not is_known(host)])
