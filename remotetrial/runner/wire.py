"""The codec of a link, and the limits that both its ends must know.

A frame is two lengths, a JSON object, and then raw bytes: the blob.
"""

from __future__ import annotations

import json
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

PROTOCOL = 4
MAX_FRAME = 64 << 20
WINDOW = 1 << 20  # bytes of streams that may be under way
CHUNK = 256 << 10  # bytes of a file in one message
HEAD = TAIL = 16 << 20  # what is brought back of a longer log
LEAST_FREE = 16 << 20  # with fewer bytes free in `work_dir`, no trial starts
UNKNOWN_ROOM = 1 << 60  # the free bytes of a disk that reports no size
GRACE = 10.0  # seconds between TERM and KILL, unless `grace` says otherwise
NNI_CHECKPOINTS = "{{output_dir}}/checkpoint"  # in parameters, until the machine fills it in
DATA = "/data"  # as the `folder` of a piece: it is for the store of `environment.data`
QUEUE = "queue-"  # starts the id of the run that holds detached jobs

_LENGTHS = struct.Struct("!II")
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


class WireError(Exception):
    """The bytes are not frames. Nothing after them can be trusted."""


def encode(message: Mapping[str, object], blob: bytes = b"") -> bytes:
    head = _to_json(message).encode()
    if len(head) + len(blob) > MAX_FRAME:
        raise WireError(f"a message of {len(head) + len(blob)} bytes is over the limit")
    return _LENGTHS.pack(len(head), len(blob)) + head + blob


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[dict[str, Any], bytes]]:
        """The frames that `data` completes."""
        buffer = self._buffer
        buffer += data
        frames = []
        at = 0
        while len(buffer) - at >= _LENGTHS.size:
            head, blob = _LENGTHS.unpack_from(buffer, at)
            if head + blob > MAX_FRAME:
                raise WireError(f"expected a frame and got {bytes(buffer[at : at + 80])!r}")
            middle = at + _LENGTHS.size + head
            if middle + blob > len(buffer):
                break
            message = _parse(buffer[at + _LENGTHS.size : middle])
            at = middle + blob
            frames.append((message, bytes(buffer[middle:at])))
        del buffer[:at]
        return frames


def _parse(head: bytearray) -> dict[str, Any]:
    try:
        message = _from_json(head.decode())[0]
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict) or not isinstance(message.get("op"), str):
        raise WireError(f"expected a message and got {bytes(head[:80])!r}")
    return message
