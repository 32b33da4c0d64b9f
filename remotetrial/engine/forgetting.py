"""Letting machines delete an attempt's files, once the result would survive a power cut here."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from pathlib import Path

from .host import Host
from .run import Run

_GATHER = 0.5  # one fsync then serves many trials


class Forgetting:
    def __init__(self, run: Run, hosts: dict[str, Host]) -> None:
        self._run = run
        self._hosts = hosts
        self._keys: defaultdict[str, list[tuple[str, int | None]]] = defaultdict(list)
        self._files: list[Path] = []
        self._lock = asyncio.Lock()
        self._waiting = False

    def add(self, machine: str, key: str, finished: int | None, files: list[Path]) -> None:
        """`finished` is the trial's number, if no further attempt follows."""
        self._keys[machine].append((key, finished))
        self._files += files
        if not self._waiting:
            self._waiting = True
            self._run.spawn(self._soon())

    async def _soon(self) -> None:
        await asyncio.sleep(_GATHER)
        self._waiting = False
        await self.flush()

    async def flush(self) -> None:
        async with self._lock:
            if not self._keys or not self._run.commit():
                return
            keys, self._keys = self._keys, defaultdict(list)
            files, self._files = self._files, []
            await asyncio.to_thread(self._run.journal.make_durable, files)
            for machine, pairs in keys.items():
                if host := self._hosts.get(machine):
                    finished = [trial for _, trial in pairs if trial is not None]
                    host.send({"op": "forget", "keys": [k for k, _ in pairs], "finished": finished})
