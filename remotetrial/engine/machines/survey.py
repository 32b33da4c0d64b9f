"""Asks the hosts of a live run what they have now."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from ...record.finding import name_our_trials
from ...scheduler import Scheduler
from ..turns import Turns
from .host import Host

_PATIENCE = 60.0
_REFRESH = 2.0


async def list_gpus(hosts: Mapping[str, Host], turns: Turns) -> list[dict[str, Any]]:
    """As `remotetrial gpus --json` does, from new readings."""
    old = {host: host.reading for host in hosts.values() if host.reading}
    for host in old:
        host.send({"op": "probe"})
    await await_hosts(hosts, turns, probe=True)
    await turns.until(lambda: all(h.reading is not old[h] or not h.link for h in old), _REFRESH)
    listed = [_listed(host, turns.scheduler) for host in hosts.values()]
    await asyncio.to_thread(name_our_trials, listed)
    return listed


def _listed(host: Host, scheduler: Scheduler) -> dict[str, Any]:
    error = host.reason or (host.reading["error"] if host.reading else "it has not answered yet")
    found = () if error else host.gpus.values()
    listed = [gpu.listing(scheduler.gpu_obstacle(host.name, gpu.uuid)) for gpu in found]
    return {"machine": host.name, "error": error, "gpus": listed}


async def await_hosts(hosts: Mapping[str, Host], turns: Turns, *, probe: bool) -> None:
    """Waits until each host is known, or known to be out of reach."""

    def is_known(host: Host) -> bool:
        if probe:
            host.probe()
        return bool(host.reading or not probe) if host.is_up else not host.is_connecting

    await turns.until(lambda: not [h for h in hosts.values() if not is_known(h)], _PATIENCE)
