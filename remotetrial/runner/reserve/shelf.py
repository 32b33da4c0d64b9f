"""Keeps the orders of a reserve on disk, so that a long one costs little memory."""

from __future__ import annotations

import json
import os
from collections import OrderedDict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable

    from ..protocol import Start

_SLACK = 1 << 20  # bytes of replaced orders that are not worth a new file


def trial_of(key: str) -> int:
    return int(key.partition(".")[0])


class Shelf:
    """A line of orders for each group.

    The file has no name, so it goes with the runner: without the secrets in that process's
    memory, its orders could not be run.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._fd: int | None = None
        self._end = self._live = 0
        self._lines: dict[int, OrderedDict[int, tuple[int, int]]] = {}  # offset and size, by trial
        self._groups: dict[int, int] = {}  # by trial

    def trials(self) -> list[int]:
        return list(self._groups)

    def firsts(self) -> list[tuple[int, int]]:
        """The trial at the head of each line, and its group."""
        return [(next(iter(line)), group) for group, line in self._lines.items()]

    def get(self, trial: int) -> Start:
        order: Start = json.loads(self._read(*self._lines[self._groups[trial]][trial]))
        return order

    def add(self, orders: Iterable[Start]) -> None:
        """An order for a trial that is here already takes that one's place in the line."""
        if self._fd is None or self._end > 2 * self._live + _SLACK:
            self._start_afresh()
        assert self._fd is not None
        texts = [(order, json.dumps(order).encode()) for order in orders]
        _write(self._fd, b"".join(text for _, text in texts), self._end)
        for order, text in texts:
            trial, group = trial_of(order["key"]), order["work"]["group"]
            line = self._lines.setdefault(group, OrderedDict())
            self._live += len(text) - line.get(trial, (0, 0))[1]
            line[trial], self._groups[trial] = (self._end, len(text)), group
            self._end += len(text)

    def drop(self, trials: Iterable[int]) -> None:
        for trial in trials:
            if trial in self._groups:
                group = self._groups.pop(trial)
                self._live -= self._lines[group].pop(trial)[1]
                if not self._lines[group]:
                    del self._lines[group]

    def keep_groups(self, groups: Container[int]) -> None:
        for group in [group for group in self._lines if group not in groups]:
            self.drop(list(self._lines[group]))

    def _read(self, offset: int, size: int) -> bytes:
        assert self._fd is not None
        return os.pread(self._fd, size, offset)

    def _start_afresh(self) -> None:
        path = f"{self._folder}/reserve-{os.getpid()}"
        fd, end = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), 0
        try:
            os.unlink(path)
            for line in self._lines.values():
                for offset, size in line.values():
                    _write(fd, self._read(offset, size), end)
                    end += size
        except OSError:
            os.close(fd)
            raise
        self.close()
        self._fd, self._end = fd, 0
        for line in self._lines.values():
            for trial, (_, size) in list(line.items()):
                line[trial] = self._end, size
                self._end += size

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def _write(fd: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written
