"""Sends attempts' streams by offset, so that a cut loses no byte and doubles none.

Only `WINDOW` bytes are under way at once. That bounds both sides' memory, and the time for
which a control message can be stuck behind logs.
"""

from __future__ import annotations

from . import files
from .wire import HEAD, TAIL, WINDOW

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from .protocol import FromRunner

    class Send(Protocol):
        def __call__(self, message: FromRunner, blob: bytes = b"") -> None: ...


_PIECE = 64 << 10


def is_cut(stream: str, size: int) -> bool:
    return stream.startswith("std") and size > HEAD + TAIL


class Shipment:
    """One attempt's streams, on their way to the dispatcher.

    `sizes` are the files' lengths. `offsets` are how much the dispatcher has of each.
    """

    def __init__(self, key: str, attempt: str) -> None:
        self.key = key
        self.attempt = attempt
        self.sizes: dict[str, int] = {}
        self.offsets: dict[str, int] = {}
        self.elsewhere: dict[str, str] = {}  # by stream, files that a full disk did not take
        self.final = False  # the sizes will not change
        self.announce = False  # the dispatcher waits for a `shipped` message

    def next_piece(self) -> tuple[str, bytes] | None:
        for stream in sorted(self.sizes, key=lambda name: (name != "reports", self.sizes[name])):
            try:
                piece = self._piece(stream, self.offsets.get(stream, 0))
            except OSError:
                continue
            if piece:
                return stream, piece
        return None

    def _piece(self, stream: str, offset: int) -> bytes:
        size = end = self.sizes[stream]
        if stream.startswith("std") and (not self.final or is_cut(stream, size)):
            if offset < HEAD or not self.final:
                end = min(size, HEAD)
            else:
                gap = (
                    f"\n[remotetrial: {size - HEAD - TAIL:,} bytes are left out here. The whole "
                    f"log is {stream}.full.log among the trial's outputs: see `fetch`.]\n"
                ).encode()
                if offset < HEAD + len(gap):
                    return gap[offset - HEAD :]
                offset += size - TAIL - HEAD - len(gap)
        if offset >= end:
            return b""
        path = self.elsewhere.get(stream) or f"{self.attempt}.{stream}"
        return files.read(path, offset, min(_PIECE, end - offset))


class Shipper:
    """Sends shipments over one link, a piece of each in turn."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._credit = WINDOW
        self._queue: dict[str, Shipment] = {}

    def offer(self, shipment: Shipment) -> bool:
        """Sends what the window allows. Says whether that was all."""
        if shipment.sizes:
            self._queue[shipment.key] = shipment
            self.credit(0)
        return shipment.key not in self._queue

    def drop(self, key: str) -> None:
        self._queue.pop(key, None)

    def credit(self, count: int) -> None:
        self._credit += count
        while self._queue and self._credit > 0:
            key = next(iter(self._queue))
            shipment = self._queue.pop(key)
            found = shipment.next_piece()
            if found:
                stream, piece = found
                offset = shipment.offsets.get(stream, 0)
                self._send({"op": "data", "key": key, "stream": stream}, piece)
                shipment.offsets[stream] = offset + len(piece)
                self._credit -= len(piece)
                self._queue[key] = shipment
            elif shipment.announce:
                shipment.announce = False
                self._send({"op": "shipped", "key": key})
