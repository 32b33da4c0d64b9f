"""Cuts a stream of bytes into lines of bounded length."""

from __future__ import annotations

from collections.abc import Iterator

MAX_LINE = 1 << 20


class Lines:
    """Splits bytes into lines.

    Drops lines that are over `limit`. `pending` is the line that has not ended yet.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.pending = bytearray()
        self._dropping = False

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """Yields blocks of whole lines without the last line end, and None for a dropped line."""
        for start in range(0, len(data), self._limit):  # so only a piece's first line can be long
            piece = data[start : start + self._limit]
            first, last = piece.find(b"\n"), piece.rfind(b"\n")
            length = len(self.pending) + (len(piece) if first < 0 else first)
            if length > self._limit and not self._dropping:
                self._dropping = True
                self.pending.clear()
                yield None
            if first < 0:
                if not self._dropping:
                    self.pending += piece
                continue
            if not self._dropping:
                yield bytes(self.pending) + piece[:last]
            elif first < last:
                yield piece[first + 1 : last]
            self.pending = bytearray(piece[last + 1 :])
            self._dropping = False
