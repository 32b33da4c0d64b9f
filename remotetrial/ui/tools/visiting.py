"""Visiting many machines at once from a terminal, and saying which ones keep the user waiting."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Mapping
from typing import Self, TypeVar

from ...errors import ConfigError, MachineError
from ...model.machine import Machine
from ...transport import Connector, Transport
from ..console import Console

T = TypeVar("T")

_FIRST_REMARK = 5.0
_NAMED = 3


class Visits:
    """Visits several machines at once. They share logins, so a password is asked for once."""

    def __init__(self) -> None:
        self.console = Console()
        self.doing: dict[str, str] = {}  # by machine, for the remark on a long wait
        self._connector = Connector(self.console.complain, self.console.prompt)
        self._transports: dict[tuple[str, str], Transport] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connector.aclose()

    def transport(self, machine: Machine) -> Transport:
        key = machine.name, machine.work_dir
        if key not in self._transports:
            self._transports[key] = self._connector.transport(machine)
        return self._transports[key]

    async def agrees(self, question: str) -> bool:
        assert self.console.prompt is not None
        with contextlib.suppress(MachineError):  # no answer
            answer = await self.console.prompt(f"{question} [y/N] ", True)
            return answer.strip().lower() in ("y", "yes")
        return False

    async def each(self, work: Mapping[str, Awaitable[T]]) -> dict[str, T | MachineError]:
        """Each machine's answer or error, in the order given."""

        async def caught(one: Awaitable[T]) -> T | MachineError:
            try:
                return await one
            except (MachineError, ConfigError) as error:
                return MachineError(str(error))

        tasks = {name: asyncio.create_task(caught(one)) for name, one in work.items()}
        try:
            pause = _FIRST_REMARK
            while tasks and (await asyncio.wait(tasks.values(), timeout=pause))[1]:
                self._remark([name for name, task in tasks.items() if not task.done()])
                pause *= 3
        finally:
            for task in tasks.values():
                task.cancel()
            with contextlib.suppress(ValueError):  # there are none
                await asyncio.wait(tasks.values())
        return {name: task.result() for name, task in tasks.items()}

    def _remark(self, late: list[str]) -> None:
        if not self.console.is_asking:
            named = [f"{n} ({self.doing[n]})" if n in self.doing else n for n in late[:_NAMED]]
            more = f" and {len(late) - _NAMED} more" if late[_NAMED:] else ""
            self.console.complain(f"Still waiting for {', '.join(named)}{more}.")
