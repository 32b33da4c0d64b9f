"""The asyncssh connections of one dispatcher, with the gateways that they share."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import random
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from ...errors import MachineError, UnreachableError
from ...log import get_logger
from ..process import Child
from . import dial, failures
from .answers import Shared
from .target import Target, load_asyncssh

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

    from .login import Login

_NewLogin: TypeAlias = Callable[[Target, str | None, str | None], "Login"]

_PAUSES_WHEN_DROPPED = (0.1, 0.4)

log = get_logger()


class _DroppedError(UnreachableError):
    """The server hung up before it asked who we are, as sshd does past `MaxStartups`."""


class Connections:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._loading: asyncio.Future[_NewLogin] | None = None
        self._live: dict[SSHClientConnection, asyncio.Task[None]] = {}
        self._gateways: dict[Target, asyncio.Task[SSHClientConnection]] = {}
        self._doubted: set[Target] = set()

    def load(self) -> asyncio.Future[_NewLogin]:
        """Imports asyncssh in a thread, while ssh reads its config and the server gets ready."""

        def load() -> _NewLogin:
            load_asyncssh()
            from .hostkeys import HostKeys
            from .identities import Keyring
            from .login import Login

            keys = Keyring(self._shared.answers), HostKeys(self._shared.notify)
            return functools.partial(Login, self._shared, *keys)

        if self._loading is None:
            self._loading = asyncio.get_running_loop().run_in_executor(None, load)
        return self._loading

    async def log_in(
        self, target: Target, password: str | None = None, passphrase: str | None = None
    ) -> SSHClientConnection:
        for pause in _PAUSES_WHEN_DROPPED:
            with contextlib.suppress(_DroppedError):
                return await self._log_in(target, password, passphrase)
            await asyncio.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
        try:
            return await self._log_in(target, password, passphrase)
        except _DroppedError as error:
            raise UnreachableError(str(error)) from None

    def doubt(self, target: Target) -> None:
        """The link to `target` may be silent, so its gateways must answer before further use."""
        if target.jump:
            self._doubted.add(target.jump)
            self.doubt(target.jump)

    async def aclose(self) -> None:
        logins = list(self._gateways.values())
        self._gateways.clear()
        for task in logins:
            task.cancel()
        await asyncio.gather(*logins, return_exceptions=True)
        for connection in reversed(self._live):
            connection.abort()
        await asyncio.gather(*self._live.values())

    async def _log_in(
        self, target: Target, password: str | None, passphrase: str | None
    ) -> SSHClientConnection:
        shared = self._shared
        gateway = await self._gateway(target.jump, passphrase) if target.jump else None
        async with shared.turns[target.address if gateway else target.entrance]:
            way: socket.socket | SSHClientConnection
            proxy = None
            if gateway:
                way = gateway
            elif target.proxy_command:
                way, proxy = await dial.start_proxy(target)
            else:
                way = await dial.connect(target, reached_before=target.hostname in shared.reached)
            try:
                new_login = await asyncio.shield(self.load())
                login = new_login(target, password, passphrase)
                connection = await self._run(login, target, way, proxy)
            except BaseException:
                self.doubt(target)
                if isinstance(way, socket.socket):
                    way.close()
                if proxy:
                    proxy.stop()
                raise
        log.debug("logged_in", account=target.account)
        shared.reached.add(target.hostname)
        self._live[connection] = asyncio.create_task(self._outlive(connection, proxy))
        return connection

    async def _run(
        self,
        login: Login,
        target: Target,
        way: socket.socket | SSHClientConnection,
        proxy: Child | None,
    ) -> SSHClientConnection:
        try:
            return await login.run(way)
        except UnreachableError as error:
            if not login.dropped_early:
                raise
            if proxy is None:
                raise _DroppedError(str(error)) from None
            status, stderr = await proxy.ending()
            failure = failures.proxy_ended(target, stderr, missing=status in (126, 127))
            if isinstance(failure, UnreachableError):
                raise _DroppedError(str(failure)) from None
            raise failure from None

    async def _outlive(self, connection: SSHClientConnection, proxy: Child | None) -> None:
        try:
            await connection.wait_closed()
        finally:
            del self._live[connection]
            if proxy:
                proxy.stop()

    async def _gateway(self, target: Target, passphrase: str | None) -> SSHClientConnection:
        """All who wait for one gateway share one login, and its failure too."""
        task = self._gateways.get(target)
        if task is None or task.done():
            old = task.result() if task and not task.cancelled() and not task.exception() else None
            if old and not old.is_closed() and target not in self._doubted:
                return old
            task = asyncio.create_task(self._renew(target, old, passphrase))
            # Its waiters may all have gone by the time it fails.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._gateways[target] = task
        try:
            return await asyncio.shield(task)
        except MachineError as error:
            kind = UnreachableError if isinstance(error, UnreachableError) else MachineError
            raise kind(f"its gateway {target.alias}: {error}") from None

    async def _renew(
        self, target: Target, old: SSHClientConnection | None, passphrase: str | None
    ) -> SSHClientConnection:
        # One that is merely slow keeps its tunnels; a dead one is ended by its keepalives.
        if old and await _answers(old):
            connection = old
        else:
            connection = await self.log_in(target, passphrase=passphrase)
            # sshd turns Nagle's delay off only once it has run a command: 44 ms on small replies.
            await _answers(connection)
        self._doubted.discard(target)
        return connection


async def _answers(gateway: SSHClientConnection) -> bool:
    from .channel import answers

    return await answers(gateway)
