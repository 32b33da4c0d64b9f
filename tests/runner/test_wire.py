import itertools
import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.runner import wire

messages = st.dictionaries(st.text(), st.none() | st.integers() | st.text()).map(
    lambda fields: {**fields, "op": "x"}
)
frames = st.lists(st.tuples(messages, st.binary()), max_size=4)
framed_noise = st.builds(lambda head: struct.pack("!II", len(head), 0) + head, st.binary())
pieces = st.binary() | framed_noise | messages.map(wire.encode)


def decode(data, size):
    decoder = wire.Decoder()
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    return list(itertools.chain.from_iterable(map(decoder.feed, chunks)))


@given(frames, st.integers(1, 40))
def test_frames_survive_any_cutting(sent, size):
    assert decode(b"".join(itertools.starmap(wire.encode, sent)), size) == sent


@given(st.lists(pieces).map(b"".join), st.integers(1, 40))
def test_any_bytes_give_messages_or_a_short_error_in_little_memory(data, size):
    tracemalloc.start()
    try:
        assert all(isinstance(message["op"], str) for message, _ in decode(data, size))
    except wire.WireError as error:
        assert len(str(error)) < 400
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1 << 20  # an announced length reserves nothing


@pytest.mark.parametrize("head", [b"[" * 100_000, b"9" * 5000, b'{"op": 1}', b"\xff", b""])
def test_a_head_that_is_no_message(head):
    with pytest.raises(wire.WireError):
        wire.Decoder().feed(struct.pack("!II", len(head), 0) + head)


def test_an_overlong_frame_is_refused_by_its_first_bytes():
    with pytest.raises(wire.WireError):
        wire.Decoder().feed(struct.pack("!II", 2, wire.MAX_FRAME))
