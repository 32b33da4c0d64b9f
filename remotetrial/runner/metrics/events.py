"""Reads the scalars of a TensorBoard event file as it grows, each byte once.

The file is a series of records: a length, its checksum, an `Event` in Protocol Buffers, and that
one's checksum. Field numbers are from TensorBoard's event.proto, summary.proto and tensor.proto.
"""

from __future__ import annotations

import functools
import os
import re
import struct

from .. import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_HEAD, _FOOT = 12, 4
_CHUNK = 64 << 10
_LARGEST = 1 << 20  # a longer record is a picture or a graph, and is passed over unread
_CHECKED = 1024  # checksums are slow in Python, so a longer record's is checked if it has scalars
_MAYBE_HEAD = re.compile(rb"(?s)(?=(?!\0{4}).{4}\0{4}.{4})")
_FLOAT, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")
_TENSOR_TYPES = {1: (_FLOAT, 5), 2: (_DOUBLE, 6)}  # by dtype: the encoding, and its list's field


class Event:
    """One TensorBoard event. `scalars` are by tag, and empty for an event of another kind."""

    def __init__(self, time: float = 0.0, step: int = 0) -> None:
        self.time = time
        self.step = step
        self.scalars: dict[str, float] = {}


def is_event_file(path: str) -> bool:
    if "tfevents" in os.path.basename(path):
        return True
    head = files.read(path, 0, _HEAD)
    return len(head) == _HEAD and _length(head) is not None


class EventFile:
    """One TensorBoard event file.

    A record that is not whole yet is waited for. A damaged one is passed over, and noted.
    """

    def __init__(self, path: str) -> None:
        self.damage: int | None = None  # the first damaged byte's offset, roughly
        self._path = path
        self._offset = 0  # of the next byte to read
        self._buffer = b""  # the bytes before `_offset` that are not parsed yet
        self._size = 0
        self._scalar_tags: set[bytes] = set()  # only a tag's first event need say what it is

    @property
    def is_torn(self) -> bool:
        return bool(self._buffer) or self._offset > self._size

    def read(self, size: int) -> Iterator[Event]:
        """The events that have been completed since the last call, within `size` bytes."""
        self._size = size
        while self._offset < size:
            data = files.read(self._path, self._offset, min(_CHUNK, size - self._offset))
            if not data:
                return
            self._offset += len(data)
            self._buffer += data
            yield from self._parse() or [Event()]  # the caller must get its turn now and then

    def _parse(self) -> list[Event]:
        buffer, at, events = self._buffer, 0, []
        while len(buffer) - at >= _HEAD:
            length = _length(buffer[at : at + _HEAD])
            if length is None:
                self._damaged(at)
                head = _MAYBE_HEAD.search(buffer, at + 1)
                at = head.start() if head else len(buffer) - _HEAD + 1
                continue
            end = at + _HEAD + length + _FOOT
            if end > len(buffer):
                if length > _LARGEST:
                    self._offset += end - len(buffer)
                    at = len(buffer)
                break
            if event := self._checked(buffer[at + _HEAD : end - _FOOT], buffer[end - _FOOT : end]):
                events.append(event)
            else:
                self._damaged(at)
            at = end
        self._buffer = buffer[at:]
        return events

    def _damaged(self, at: int) -> None:
        if self.damage is None:
            self.damage = self._offset - len(self._buffer) + at

    def _checked(self, data: bytes, checksum: bytes) -> Event | None:
        try:
            event = self._event(data)
        except (IndexError, KeyError, TypeError, struct.error):
            return None
        if (event.scalars or len(data) <= _CHECKED) and _checksum(data) != checksum:
            return None
        return event

    def _event(self, data: bytes) -> Event:
        fields = dict(_fields(data))
        step = fields.get(2, 0)
        event = Event(_DOUBLE.unpack(fields.get(1, bytes(8)))[0], step - (step >> 63 << 64))
        for _, item in _fields(fields.get(5, b"")):  # the summary's values
            value = dict(_fields(item))
            number = _FLOAT.unpack(value[2])[0] if 2 in value else self._tensor(value)
            if number is not None:
                event.scalars[bytes.decode(value.get(1, b""), errors="replace")] = number
        return event

    def _tensor(self, value: dict[int, Any]) -> float | None:
        """TensorFlow 2 writes a scalar as a tensor whose metadata names the `scalars` plugin."""
        plugin = dict(_fields(dict(_fields(value.get(9, b""))).get(1, b"")))
        if plugin.get(1) == b"scalars":
            self._scalar_tags.add(value.get(1, b""))
        if 8 not in value or value.get(1) not in self._scalar_tags:
            return None
        tensor = dict(_fields(value[8]))
        if tensor.get(1) not in _TENSOR_TYPES:
            return None
        encoding, listed = _TENSOR_TYPES[tensor[1]]
        number: float = encoding.unpack(tensor.get(4) or tensor[listed])[0]
        return number


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """A Protocol Buffers message's fields: each one's number, with an integer or its bytes."""
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            number, at = _varint(data, at)
            yield key >> 3, number
        else:
            length, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            yield key >> 3, data[at : at + length]
            at += length


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = data[at]
    if number < 0x80:
        return number, at + 1
    number = 0
    for count in range(10):
        number |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return number, at + count + 1
    raise IndexError("a number of over ten bytes")


@functools.lru_cache(maxsize=256)  # most records of a file have one of a few lengths
def _length(head: bytes) -> int | None:
    return int.from_bytes(head[:8], "little") if _checksum(head[:8]) == head[8:] else None


def _crc_entry(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ 0x82F63B78 * (byte & 1)
    return byte


_CRC_TABLE = [_crc_entry(byte) for byte in range(256)]


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked as TensorFlow's record format prescribes."""
    crc, table = 0xFFFFFFFF, _CRC_TABLE
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF).to_bytes(4, "little")
