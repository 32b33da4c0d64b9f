"""Telling machines to start an attempt, when that takes more than one message."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from ..errors import MachineError, UnreachableError
from ..hosts.link import Link, Message
from .host import Host
from .trial import Attempt


async def launch(attempt: Attempt, hosts: Sequence[Host], orders: list[Message]) -> Message | None:
    """Sends large arguments first, and starts on all machines or on none.

    Returns None if the order went out. Otherwise nothing began, and the answer may hold the
    `trouble` of a `machine`, or an `error` that no other try would cure.
    """
    links = [host.link for host in hosts if host.link]
    if len(links) < len(hosts):
        return {}
    refusal: Message | None = {}
    host = hosts[0]
    try:
        for host in hosts:
            if host.uploader:
                await host.uploader.ensure(attempt.trial.call.get("objects", ()))
        if len(links) > 1:
            refusal = await _hold(attempt, hosts, links, orders)
        elif _may_start(attempt, links):
            refusal = None
            links[0].send({"op": "start", **orders[0]})
    except UnreachableError:
        pass
    except MachineError as error:
        refusal = {"machine": host.name, "trouble": str(error)}
    if refusal is not None:
        for link in links:
            link.send({"op": "recall", "key": attempt.key})
    return refusal


def _may_start(attempt: Attempt, links: list[Link]) -> bool:
    current = attempt.trial.attempt is attempt and not attempt.stopping
    return current and not any(link.broken for link in links)


async def _hold(
    attempt: Attempt, hosts: Sequence[Host], links: list[Link], orders: list[Message]
) -> Message | None:
    """Nothing is held while waiting for another run, so two runs cannot lock each other."""
    together = len({link.hello["network"] for link in links}) == 1
    holds = [
        link.call("hold", **order, node=node, greet=not together and node == 0)
        for node, (link, order) in enumerate(zip(links, orders, strict=True))
    ]
    held = await asyncio.gather(*holds)
    for host, answer in zip(hosts, held, strict=True):
        if "port" not in answer:
            return {"machine": host.name, **answer}
    port, addresses = held[0]["port"], held[0]["addresses"]
    found, left = ["127.0.0.1"], addresses
    while not together:
        asked = {"addresses": left, "port": port, "token": orders[0]["signal"]}
        found = await asyncio.gather(*(link.call("reach", **asked) for link in links[1:]))
        if not all(found):
            other = next(host for host, one in zip(hosts[1:], found, strict=True) if not one)
            return {
                "error": f"{other.name} cannot reach {hosts[0].name} on port {port} at "
                f"{', '.join(left)}. The machines of one trial must all reach the first at one "
                "address: check their firewalls."
            }
        if len(set(found)) == 1:
            break
        left = left[max(map(left.index, found)) :]  # each earlier one failed for some machine
    if not _may_start(attempt, links):
        return {}
    for link in links:
        link.send({"op": "go", "key": attempt.key, "master": [found[0], port]})
    return None
