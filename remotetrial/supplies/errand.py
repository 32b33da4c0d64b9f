"""One machine's getting ready: long requests that say why they take long, and sending trees."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import attrs

from ..errors import ConfigError, RemoteError
from ..model.machine import LOCAL, Machine
from ..remote.link import Link
from ..remote.upload import Sender
from ..runner.protocol import SetupLog
from ..runner.wire import DATA
from .trees import Tree

T = TypeVar("T")

SLOW = 5.0  # a step is named after this long, and then less and less often
_LONGEST_PAUSE = 120.0


class SharedError(ConfigError):
    """No machine can get ready, and all for this one reason."""


@attrs.frozen
class Errand:
    machine: Machine
    link: Link
    tell: Callable[[str], None]

    @property
    def is_local(self) -> bool:
        return self.machine.host == LOCAL and not self.machine.slurm

    @property
    def is_login_node(self) -> bool:
        """Only `doctor` and `shell` get one ready. It may have no GPU, and no driver."""
        return bool(self.machine.slurm) and not self.link.hello.get("in_slurm_job")

    async def follow(self, work: Awaitable[T], doing: str, log: str | None = None) -> T:
        """`log` names the machine's log of it. Then nothing is said unless that is in use."""
        answer, began, due = asyncio.ensure_future(work), time.monotonic(), SLOW
        try:
            while not (await asyncio.wait([answer], timeout=began + due - time.monotonic()))[0]:
                text = f"{doing} is still running after {due:.0f} s."
                if log is None:
                    self.tell(text)
                elif (found := await self._read(log))["is_running"]:
                    said = "".join(f"\n  {line}" for line in found["lines"])
                    self.tell(
                        text + (f" Its output ends:{said}" if said else " It has printed nothing.")
                    )
                due += min(2 * due, _LONGEST_PAUSE)
            return answer.result()
        finally:
            answer.cancel()

    async def _read(self, log: str) -> SetupLog:
        return await self.link.call({"op": "setup_log", "environment": log}, SetupLog)

    async def plant(self, tree: Tree) -> str:
        """Sends what the machine lacks of it. Gives its folder there."""
        link, manifest, sent = self.link, await tree.manifest(self.tell), set[str]()
        async with link.data_turn:
            while missing := await self.follow(
                link.call({"op": "plant", "manifest": manifest}, list[str]),
                f"checking {tree.label}",
            ):
                if not sent.isdisjoint(missing):
                    raise RemoteError(f"files of {tree.label} vanish as they are stored", "missing")
                sent.update(missing)
                await Sender(link, DATA).send(tree, missing, f"sending {tree.label}", self.tell)
        return f"{link.hello['kept']}/data/{manifest}"
