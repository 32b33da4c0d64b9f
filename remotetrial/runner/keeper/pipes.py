"""The pipes through which a keeper hears its trial."""

from __future__ import annotations

import os
import select
from collections.abc import Callable

from ..loop import Loop

_CHUNK = 1 << 16  # all that a pipe holds
_MOST_ROUNDS = 4  # some writer may never stop


class Pipes:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._readers: dict[int, Callable[[], bool]] = {}  # each says whether it got anything
        self._polls: list[select.epoll] = []

    def open(self, sink: Callable[[bytes], object]) -> int:
        """Returns the end to write to."""

        def read() -> bool:
            if data := self._read(reader):
                sink(data)
            return bool(data)

        reader, writer = self._pipe(read)
        return writer

    def open_named(self, path: str, sink: Callable[[bytes], object]) -> None:
        """Makes a pipe that others open by its `path`."""

        def read() -> bool:
            sink(data := self._read(fd))
            return bool(data)

        os.mkfifo(path, 0o600)
        fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # as a writer too, so it never ends
        self._readers[fd] = read
        self._loop.on_readable(fd, read)

    def open_pair(self, sink: Callable[[dict[str, bytes], str | None], object]) -> tuple[int, int]:
        """The ends for standard output and standard error, whose order matters.

        `sink` gets what came on each since both were last empty, and which of them began. Only
        Linux tells that: epoll lists descriptors in the order in which they became ready.
        """
        poll = select.epoll() if hasattr(select, "epoll") else None

        def read() -> bool:
            chunks, first = dict.fromkeys(names.values(), b""), None
            for turn in range(_MOST_ROUNDS):
                ready = poll.poll(0) if poll else []  # each look also empties the list
                first = names[ready[0][0]] if ready and not turn else first
                pieces = {name: self._read(fd) for fd, name in names.items() if fd in live}
                live.intersection_update(self._readers)
                if not any(pieces.values()):
                    break
                for name, piece in pieces.items():
                    chunks[name] += piece
            if any(chunks.values()):
                sink(chunks, first)
            return any(chunks.values())

        out, err = self._pipe(read), self._pipe(read)
        names = {out[0]: "stdout", err[0]: "stderr"}
        live = set(names)
        if poll:
            self._polls.append(poll)
            for fd in names:
                poll.register(fd, select.EPOLLIN | select.EPOLLET)
        return out[1], err[1]

    def drain(self) -> None:
        for fd in list(self._readers):
            for _ in range(64):
                if fd not in self._readers or not self._readers[fd]():
                    break

    def close(self) -> None:
        self.drain()
        for fd in list(self._readers):
            self._close(fd)
        for poll in self._polls:
            poll.close()

    def _pipe(self, read: Callable[[], bool]) -> tuple[int, int]:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        self._readers[reader] = read
        self._loop.on_readable(reader, read)
        return reader, writer

    def _read(self, fd: int) -> bytes:
        try:
            data = os.read(fd, _CHUNK)
        except BlockingIOError:
            return b""
        if not data:
            self._close(fd)
        return data

    def _close(self, fd: int) -> None:
        self._loop.on_readable(fd, None)
        del self._readers[fd]
        os.close(fd)
