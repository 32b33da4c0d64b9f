"""Every transport keeps the same promises about a command's pipes."""

import asyncio
import hashlib
import random
import shutil

import attrs
import pytest

from remotetrial.errors import UnreachableError
from remotetrial.model.machine import Machine
from remotetrial.transport import boot
from tests.support.needs import need
from tests.support.waiting import eventually

ECHO = b"""
import os
while data := i.read1(1 << 16):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
"""


@pytest.fixture(params=["local", "asyncssh-asyncssh", "asyncssh-sshd", "openssh-sshd"])
def way(request, client, served):
    if request.param == "local":
        return client.connector.transport(Machine())
    transport, server = request.param.split("-")
    if transport == "openssh":
        need("sshd", shutil.which("ssh"), "install openssh-client")
    return client.connector.transport(attrs.evolve(served(server), transport=transport))


async def test_a_command_gives_its_output_status_and_errors(way, client):
    channel = await way.open("echo out; printf '\\033[31mbad\\007' >&2; exit 3")
    assert await client.output(channel) == b"out\n"
    assert await channel.ending() == (3, "bad")
    assert client.notices == []


async def test_all_bytes_pass_both_ways_and_none_is_lost_behind_the_source(way):
    sent = bytes(range(256)) + random.Random(0).randbytes(3 << 20)
    channel = await boot(way, ECHO)
    channel.write(sent)
    received = b""
    while len(received) < len(sent):
        received += await channel.read()
    assert hashlib.sha1(received).digest() == hashlib.sha1(sent).digest()


async def test_a_flood_on_standard_error_does_not_stall_the_output(way, client):
    channel = await boot(way, b"sys.stderr.write('x' * (10 << 20) + 'end'); print('done')")
    assert await client.output(channel) == b"done\n"
    status, stderr = await channel.ending()
    assert (status, stderr[-4:]) == (0, "xend")
    assert len(stderr) <= 8192


async def test_a_slow_reader_gets_everything_in_bounded_pieces(way):
    channel = await boot(way, b"sys.stdout.write('x' * (24 << 20))")
    sizes = []
    while data := await channel.read():
        sizes.append(len(data))
        await asyncio.sleep(0.005)
    assert sum(sizes) == 24 << 20
    assert max(sizes) < 2 << 20


async def test_writing_to_a_command_that_ended_shows_in_drain(way, client):
    channel = await way.open("true")
    await client.output(channel)
    await channel.ending()
    with pytest.raises(UnreachableError):
        for _ in range(100):
            channel.write(b"x" * 65536)
            await channel.drain()


@pytest.mark.parametrize("closed", ["channel", "transport"])
async def test_closing_ends_the_input_and_kills_nothing(way, client, tmp_path, closed):
    mark = tmp_path / "saw the end"
    there = mark.as_posix().removeprefix(mark.drive)
    source = f"print(flush=True); i.read(); open({there!r}, 'w')"
    channel = await boot(way, source.encode())
    await channel.read()
    for _ in range(2):
        await (channel if closed == "channel" else way).aclose()
    await eventually(mark.exists)
    assert await client.evaluate(way, "'again'") == "again"


async def test_a_cancelled_boot_leaves_the_transport_usable(way, client):
    for turns in (1, 3, 10, 30):
        task = asyncio.create_task(boot(way, b"i.read()"))
        for _ in range(turns):
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
    assert await client.evaluate(way, "'fine'") == "fine"
