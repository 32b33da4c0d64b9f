"""A byte stream to an SSH server: a TCP connection, or the user's ProxyCommand."""

from __future__ import annotations

import asyncio
import errno
import os
import socket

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
    codes = []
    for family, kind, protocol, _, address in addresses:
        try:
            # Each address gets its share, so that dead IPv6 leaves time for IPv4.
            async with asyncio.timeout(target.deadline / len(addresses)):
                return await _connect(socket.socket(family, kind, protocol), address)
        except OSError as error:
            codes.append(error.errno or errno.ETIMEDOUT)
    if errno.ECONNREFUSED in codes:
        raise failures.refused(target)
    if errno.ETIMEDOUT in codes:
        raise failures.timed_out(target)
    raise failures.no_route(target, os.strerror(codes[0]))


async def _connect(sock: socket.socket, address: tuple[object, ...]) -> socket.socket:
    try:
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, address)
    except BaseException:
        sock.close()
        raise
    return sock


async def start_proxy(command: str) -> tuple[socket.socket, Child]:
    """Runs the command in the user's shell, as ssh does, with the other end as its stdio."""
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            argv = [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"]
            return ours, await Child().start(argv, stdio=theirs.fileno())
        except BaseException:
            ours.close()
            raise
