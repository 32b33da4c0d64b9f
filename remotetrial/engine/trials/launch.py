"""Telling machines to start an attempt, when that takes more than one message."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Sequence

from ...code.objects import DamagedError
from ...errors import MachineError, UnreachableError
from ...remote.link import Link
from ...runner.protocol import Held, Reach, Start
from ..machines.host import Host
from .moving import Mover
from .states import Attempt, Phase, Refusal


async def launch(
    attempt: Attempt,
    hosts: Sequence[Host],
    orders: list[Start],
    cleared: Awaitable[bool] | None,
    mover: Mover,
) -> Refusal | None:
    """Sends its large files first, and starts on all machines or on none. None if it did start."""
    links = [host.link for host in hosts if host.link]
    if (cleared and not await cleared) or len(links) < len(hosts):
        return Refusal()
    refusal: Refusal | None = Refusal()
    host = hosts[0]
    try:
        for host in hosts:
            if host.uploader:
                await host.uploader.ensure(attempt.trial.call.get("objects", ()))
        if mover.must_move(attempt.trial, host.name) and not await mover.bring(
            attempt, host, links[0]
        ):
            return refusal
        if len(links) > 1:
            refusal = await _hold(attempt, hosts, links, orders)
        elif _may_start(attempt, links):
            refusal = None
            links[0].send(orders[0])
    except UnreachableError:
        pass
    except DamagedError:
        refusal = Refusal(error="its stored function is damaged or gone. Submit it again")
    except MachineError as error:
        refusal = Refusal(host.name, str(error))
    if refusal is not None:
        for link in links:
            link.send({"op": "recall", "key": attempt.key})
    return refusal


def _may_start(attempt: Attempt, links: list[Link]) -> bool:
    current = attempt.phase is Phase.UNSENT and not attempt.stopping
    return current and not any(link.broken for link in links)


async def _hold(
    attempt: Attempt, hosts: Sequence[Host], links: list[Link], orders: list[Start]
) -> Refusal | None:
    """Nothing is held while waiting for another run, so two runs cannot lock each other."""
    together = len({link.hello["network"] for link in links}) == 1
    holds = [
        link.call({"op": "hold", "start": order, "node": n, "greet": not (together or n)}, Held)
        for n, (link, order) in enumerate(zip(links, orders, strict=True))
    ]
    held = await asyncio.gather(*holds)
    for host, answer in zip(hosts, held, strict=True):
        if "port" not in answer:
            return Refusal(host.name, answer["trouble"], lacks_files=answer["lacks_files"])
    port, addresses = held[0]["port"] or 0, held[0]["addresses"]
    found, left = ["127.0.0.1"], addresses
    while not together:
        asked: Reach = {
            "op": "reach",
            "addresses": left,
            "port": port,
            "token": orders[0]["signal"],
        }
        found = await asyncio.gather(*(link.call(asked, str) for link in links[1:]))
        if not all(found):
            other = next(host for host, one in zip(hosts[1:], found, strict=True) if not one)
            return Refusal(
                error=f"{other.name} cannot reach {hosts[0].name} on port {port} at "
                f"{', '.join(left)}. The machines of one trial must all reach the first at one "
                "address: check their firewalls."
            )
        if len(set(found)) == 1:
            break
        left = left[max(map(left.index, found)) :]  # each earlier one failed for some machine
    if not _may_start(attempt, links):
        return Refusal()
    for link in links:
        link.send({"op": "go", "key": attempt.key, "master": (found[0], port)})
    return None
