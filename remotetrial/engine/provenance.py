"""Records what trials ran on, beside their start: the code's state in Git, and the GPU driver."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from ..code.git import git_state
from ..code.objects import Objects
from ..errors import MachineError, RunError
from ..record import Record
from ..remote.link import Link
from ..remote.programs import driver_version
from .groups import GroupSpec
from .machines.host import Host
from .trials.states import Attempt
from .turns import Turns

_FRESH = 60.0  # of an older snapshot, Git can no longer tell
_SHORTEST_SECRET = 4
_LAST_WAIT = 3.0


async def note_code(record: Record, spec: GroupSpec, secrets: Callable[[], set[str]]) -> None:
    """Stores Git's word on a group's code, if that is a new version."""
    meta, snapshot, folder = record.meta, spec.snapshot, spec.environment.code
    if not (snapshot and folder) or snapshot.version in meta.versions:
        return
    meta.versions = [*meta.versions, snapshot.version]
    if time.time() - snapshot.taken < _FRESH:
        with contextlib.suppress(RunError):  # the trials will say that their code is damaged
            copied = Objects(record.folder.objects).files(snapshot.manifest)
            hidden = [each for each in secrets() if len(each) >= _SHORTEST_SECRET]
            meta.set_git(
                snapshot.version, await asyncio.to_thread(git_state, folder, copied, hidden)
            )


class Provenance:
    def __init__(
        self,
        record: Record,
        turns: Turns,
        hosts: Mapping[str, Host],
        secrets: Callable[[], set[str]],
    ) -> None:
        self._record = record
        self._turns = turns
        self._hosts = hosts
        self._secrets = secrets
        self._asked: dict[str, Link] = {}  # by machine, the link on which it told its driver
        self._tasks: set[asyncio.Task[None]] = set()

    def on_group(self, spec: GroupSpec) -> None:
        if spec.snapshot and not self._record.meta.is_queue:  # its jobs have their own records
            self._spawn(note_code(self._record, spec, self._secrets))

    def on_begin(self, attempt: Attempt) -> None:
        for place in attempt.row.places:
            host = self._hosts.get(name := place["machine"])
            if place["uuids"] and host and host.link and self._asked.get(name) is not host.link:
                self._asked[name] = host.link
                self._spawn(self._note_driver(name, host.link, attempt.row.started or 0))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._turns.spawn(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._turns.wake())

    async def _note_driver(self, machine: str, link: Link, since: float) -> None:
        with contextlib.suppress(MachineError):
            version, meta = await driver_version(link), self._record.meta
            drivers = meta.drivers
            known = drivers.setdefault(machine, [])
            if version and not (known and known[-1][1] == version):
                known.append((since, version))
                meta.drivers = drivers

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    async def finish(self) -> None:
        if self._tasks and not self._turns.hurried.is_set():
            await asyncio.wait(self._tasks, timeout=_LAST_WAIT)
