"""Driving the readers of metrics without a trial, and writing TensorBoard's files without it."""

import struct

from remotetrial.runner.metrics.following import Follower
from remotetrial.runner.metrics.printed import PrintedReader


class Printed(PrintedReader):
    """Reads standard output alone."""

    def __init__(self, *patterns, metric=None):
        super().__init__(patterns, metric)

    def feed(self, data):
        return super().feed({"stdout": data})


def read(reader, data, size=None):
    size = size or len(data) or 1
    pieces = [reader.feed(data[start : start + size]) for start in range(0, len(data), size)]
    return [report for piece in [*pieces, reader.close()] for report in piece]


def read_file(path, metric=None):
    records = Follower(str(path.parent), path.name, metric).close()
    return [{key: each[key] for key in each if key != "source"} for each in records]


def values(records):
    return [each["value"] for each in records if "value" in each]


def problems(records):
    return [each["problem"] for each in records if "problem" in each]


def _crc(data):
    """Bit by bit, unlike the product's."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number):
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


def _field(number, data):
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def event(tag, step, number=None, *, image=None, time=None):
    """One record of an event file. `tests/trainers` reads what the real writers write."""
    content = _field(4, image) if image else b"\x15" + struct.pack("<f", number)
    summary = _field(1, _field(1, tag.encode()) + content)
    when = struct.pack("<d", step if time is None else time)
    data = b"\x09" + when + b"\x10" + _varint(step) + _field(5, summary)
    length = struct.pack("<Q", len(data))
    return length + _crc(length) + data + _crc(data)
