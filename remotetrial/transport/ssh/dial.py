"""A byte stream to an SSH server: a TCP connection, or the user's ProxyCommand."""

from __future__ import annotations

import asyncio
import os
import socket

from ... import system
from ..process import Child
from . import failures
from .target import Target


async def connect(target: Target, *, reached_before: bool) -> socket.socket:
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(target.deadline):
            addresses = await loop.getaddrinfo(
                target.hostname, target.port, family=target.family, type=socket.SOCK_STREAM
            )
    except (OSError, UnicodeError) as error:
        passing = isinstance(error, OSError) and error.errno in (None, socket.EAI_AGAIN)
        raise failures.name_not_found(target, for_now=passing or reached_before) from None
    errors: list[OSError] = []
    for family, kind, protocol, _, address in addresses:
        try:
            # Each address gets its share, so that dead IPv6 leaves time for IPv4.
            async with asyncio.timeout(target.deadline / len(addresses)):
                return await _connect(socket.socket(family, kind, protocol), address)
        except OSError as error:
            errors.append(error)
    if any(isinstance(error, ConnectionRefusedError) for error in errors):
        raise failures.refused(target)
    if any(isinstance(error, TimeoutError) for error in errors):
        raise failures.timed_out(target)
    # asyncio puts the address in place of the cause, except into an error of Windows' own.
    first = errors[0]
    cause = first.strerror if hasattr(first, "winerror") else os.strerror(first.errno or 0)
    raise failures.no_route(target, str(cause).rstrip("."))


async def _connect(sock: socket.socket, address: tuple[object, ...]) -> socket.socket:
    try:
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, address)
    except BaseException:
        sock.close()
        raise
    return sock


async def start_proxy(target: Target) -> tuple[socket.socket, Child]:
    """Runs its ProxyCommand as ssh does, with the other end of the socket as its stdio."""
    ours, theirs = socket.socketpair()
    try:
        with system.as_stdio(theirs) as stdio:
            command = system.proxy_command(target.proxy_command or "")
            return ours, await Child().start(command, stdio=stdio)
    except BaseException as error:
        ours.close()
        if isinstance(error.__cause__, FileNotFoundError):
            raise failures.proxy_ended(target, "its program was not found", missing=True) from None
        raise
