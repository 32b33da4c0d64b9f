"""Lets machines delete an attempt's files, once the result would survive a power cut here."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from ...record import Journal
from ..machines.host import Host
from ..turns import Turns
from .states import Attempt
from .streams import Streams

_GATHER = 0.5  # one fsync then serves many trials
_WORTH_AN_FSYNC = 1.0  # seconds of work


class Cleanup:
    def __init__(
        self, journal: Journal, turns: Turns, hosts: Mapping[str, Host], streams: Streams
    ) -> None:
        self._journal = journal
        self._turns = turns
        self._hosts = hosts
        self._streams = streams
        self._keys: defaultdict[str, list[tuple[str, int | None]]] = defaultdict(list)
        self._files: list[Path] = []
        self._lock = asyncio.Lock()
        self._waiting = False

    def add(self, attempt: Attempt, *, is_last: bool) -> None:
        row = attempt.row
        if (row.ended or 0) - (row.started or time.time()) > _WORTH_AN_FSYNC:
            self._files += self._streams.written(attempt)
        for part in attempt.parts:
            self._keys[part.machine].append((attempt.key, row.trial if is_last else None))
        if len(attempt.parts) > 1:  # its signal folder goes with the files
            self._turns.spawn(self.flush())
        if not self._waiting:
            self._waiting = True
            self._turns.spawn(self._soon())

    async def _soon(self) -> None:
        await asyncio.sleep(_GATHER)
        self._waiting = False
        await self.flush()

    async def flush(self) -> None:
        async with self._lock:
            if not self._keys or not self._turns.commit():
                return
            keys, self._keys = self._keys, defaultdict(list)
            files, self._files = self._files, []
            await asyncio.to_thread(self._journal.make_durable, files)
            for machine, pairs in keys.items():
                if host := self._hosts.get(machine):
                    finished = [trial for _, trial in pairs if trial is not None]
                    host.send({"op": "forget", "keys": [k for k, _ in pairs], "finished": finished})
