"""Gateways, proxies, server limits and broken links."""

import asyncio
import re
import sys

import attrs
import pytest

from remotetrial.errors import MachineError, UnreachableError
from remotetrial.model.machine import Machine
from remotetrial.transport import boot
from remotetrial.transport.ssh.target import load_asyncssh
from tests.support.relay import Relay
from tests.support.sshd import make_key, on_both_servers, sshd
from tests.support.waiting import eventually

WAIT = b"print(flush=True); sys.stdout.buffer.write(i.readline())"


@pytest.fixture(scope="module")
def inner():
    with sshd({"MaxStartups": "100"}) as server:
        yield server


def logins(server):
    return server.log.count("Accepted publickey")


async def waiting(transport):
    channel = await boot(transport, WAIT)
    assert await channel.read() == b"\n"
    return channel


async def alive(channel):
    channel.write(b"here\n")
    return await channel.read() == b"here\n"


async def test_all_machines_behind_a_gateway_share_one_login(client, inner):
    with sshd({"MaxStartups": "1", "MaxSessions": "0"}) as gateway:
        client.configure(gateway.block("gate"), inner.block("gpu*", ProxyJump="gate"))
        transports = [client.connector.transport(Machine(f"gpu{n}")) for n in range(14)]
        channels = await asyncio.gather(*(way.open("cat") for way in transports))
        await transports[0].aclose()
        assert all([await alive(channel) for channel in channels[1:]])
        assert await client.evaluate(transports[0], "1") == "1"
        assert logins(gateway) == 1
        assert len(client.notices) == 2


@pytest.mark.parametrize("jumps", ["first,second", "nested"])
async def test_gateways_may_be_chained(client, inner, transport, jumps):
    with sshd() as first, sshd() as second:
        client.configure(
            first.block("first"),
            second.block("second"),
            second.block("nested", ProxyJump="first"),
            inner.block("gpu1", ProxyJump=jumps),
        )
        assert await client.reaches("gpu1", transport=transport)
        assert (logins(first), logins(second)) == (1, 1)


@pytest.mark.parametrize(
    ("transport", "way"),
    [("asyncssh", "ProxyCommand"), ("openssh", "ProxyJump")],
)
async def test_logins_that_cannot_be_shared_stay_under_maxstartups(client, inner, transport, way):
    with sshd({"MaxStartups": "10"}) as gateway:
        value = "gate" if way == "ProxyJump" else f"ssh -F {client.config} -W %h:%p gate"
        quick = "KexAlgorithms curve25519-sha256\nStrictHostKeyChecking accept-new\n"
        client.configure(quick, gateway.block("gate"), inner.block("gpu*", **{way: value}))
        machines = [Machine(f"gpu{n}", transport=transport) for n in range(16)]
        channels = await asyncio.gather(
            *(client.connector.transport(m).open("cat") for m in machines)
        )
        assert all([await alive(channel) for channel in channels])
        assert logins(gateway) == 16
        assert "MaxStartups" not in gateway.log


async def test_a_login_dropped_at_maxstartups_is_tried_again(client):
    with sshd({"MaxStartups": "1"}) as server:
        reader, stranger = await asyncio.open_connection("127.0.0.1", server.port)
        await reader.readline()
        assert "MaxStartups" in await client.failure(server.machine(), UnreachableError)
        stranger.close()
        await stranger.wait_closed()
        assert await client.reaches(server.machine())


async def test_a_proxy_command_runs_in_a_shell_and_ends_with_its_connection(
    client, inner, transport, tmp_path
):
    script = tmp_path / "proxy.py"
    script.write_text(
        "import fcntl, os, select, socket, sys\n"
        "lock = open(sys.argv[0]); fcntl.flock(lock, fcntl.LOCK_EX)\n"
        "far = socket.create_connection((sys.argv[1], int(sys.argv[2]))).detach()\n"
        "while True:\n"
        "    for source in select.select([0, far], [], [])[0]:\n"
        "        os.write(1 if source else far, os.read(source, 4096) or sys.exit())\n"
    )
    command = f"{sys.executable} {script} $(printf %%s %h) %p"
    client.configure(inner.block("gpu1", ProxyCommand=command))
    way = client.connector.transport(Machine("gpu1", transport=transport))
    for _ in range(2):  # The second proxy gets the lock only when the first has ended.
        await waiting(way)
        await way.aclose()


async def test_a_proxy_command_that_does_not_exist_is_named(client, inner, transport):
    client.configure(inner.block("gpu1", ProxyCommand="no-such-proxy %h"))
    message = await client.failure("gpu1", transport=transport)
    assert re.match("its ProxyCommand ended.*not found.*: no-such-proxy 127.0.0.1$", message)


async def test_a_gateway_that_does_not_forward_is_named(client, inner, transport):
    with sshd({"AllowTcpForwarding": "no"}) as gateway:
        client.configure(gateway.block("gate"), inner.block("gpu1", ProxyJump="gate"))
        assert "AllowTcpForwarding" in await client.failure("gpu1", transport=transport)


async def test_a_failure_says_whether_the_gateway_or_the_machine_is_at_fault(
    client, inner, transport, tmp_path
):
    make_key(stranger := tmp_path / "stranger")
    with sshd() as gateway, Relay(inner.port) as closed:
        closed.refuse()
        refused = f"the connection to 127.0.0.1 port {closed.port} was refused"
        for at_gateway, at_machine, cause in [
            ({"Port": closed.port}, {}, f"its gateway gate: {refused}"),
            ({}, {"Port": closed.port}, refused),
            ({"IdentityFile": stranger}, {}, "its gateway gate: the login was refused"),
            ({}, {"IdentityFile": stranger}, "the login was refused"),
            ({}, {"HostName": "no..name"}, "the name no..name was not found"),
            (
                {"StrictHostKeyChecking": "yes", "HostKeyAlias": "new"},
                {},
                "its gateway gate: the host key of new is not on record",
            ),
        ]:
            client.configure(
                gateway.block("gate", **at_gateway),
                inner.block("gpu1", ProxyJump="gate", **at_machine),
            )
            with pytest.raises(MachineError) as caught:
                await client.reaches("gpu1", transport=transport)
            assert str(caught.value).startswith(cause)
            assert isinstance(caught.value, UnreachableError) == (refused in cause)


async def test_machines_come_back_through_one_new_login_after_the_gateway_is_cut(client, inner):
    with sshd() as gateway, Relay(gateway.port) as relay:
        client.configure(
            gateway.block("gate", Port=relay.port), inner.block("gpu*", ProxyJump="gate")
        )
        transports = [client.connector.transport(Machine(f"gpu{n}")) for n in range(3)]
        channels = await asyncio.gather(*map(waiting, transports))
        relay.cut()
        for channel in channels:
            with pytest.raises(UnreachableError, match="the connection was lost"):
                await channel.read()
        channels = await asyncio.gather(*map(waiting, transports))
        assert all([await alive(channel) for channel in channels])
        assert relay.connections == 2


async def test_a_silent_gateway_is_replaced(client, inner, monkeypatch):
    load_asyncssh()
    monkeypatch.setattr("remotetrial.transport.ssh.channel.GATEWAY_DEADLINE", 0.3)
    with sshd() as gateway, Relay(gateway.port) as old_route, Relay(old_route.port) as relay:
        client.configure(
            gateway.block("gate", Port=relay.port), inner.block("gpu1", ProxyJump="gate")
        )
        way = client.connector.transport(Machine("gpu1"))
        await waiting(way)
        old_route.silence()
        relay.target_port = gateway.port
        await way.aclose()
        assert await alive(await waiting(way))


async def test_a_server_that_allows_one_session_and_nothing_else_is_enough(client, transport):
    # It has no SFTP either, as no server in these tests does.
    with sshd({"MaxSessions": "1", "DisableForwarding": "yes", "PermitTTY": "no"}) as server:
        way = client.connector.transport(server.machine(transport=transport))
        first, second = await waiting(way), await waiting(way)
        assert [await alive(first), await alive(second)] == [True, True]
        for number in range(2 if transport == "openssh" else 20):
            assert await client.output(await way.open(f"echo {number}")) == b"%d\n" % number
        assert logins(server) <= 4


async def test_channels_share_a_connection(client, inner):
    way, before = client.connector.transport(inner.machine()), logins(inner)
    await asyncio.gather(*(waiting(way) for _ in range(3)))
    assert logins(inner) == before + 1


async def test_a_server_that_runs_no_commands_is_named(client, transport):
    with sshd({"MaxSessions": "0"}) as server:
        assert "MaxSessions" in await client.failure(server.machine(transport=transport))


@on_both_servers
async def test_a_cut_is_an_error_and_the_next_open_logs_in_again(
    client, served, server_kind, transport
):
    machine = attrs.evolve(served(server_kind), transport=transport)
    with Relay(machine.port) as relay:
        way = client.connector.transport(relay.before(machine))
        channel = await waiting(way)
        relay.cut()
        with pytest.raises(UnreachableError, match="the connection was lost"):
            await channel.read()
        channel.write(b"never raises")
        assert await alive(await waiting(way))


async def test_silence_is_noticed(client, served, monkeypatch):
    load_asyncssh()
    monkeypatch.setattr("remotetrial.transport.ssh.login.KEEPALIVE_INTERVAL", 0.3)
    with Relay(served("asyncssh").port) as relay:
        channel = await waiting(client.connector.transport(relay.before(served("asyncssh"))))
        relay.silence()
        with pytest.raises(UnreachableError, match="keepalive"):
            await channel.read()


async def test_a_silent_machine_holds_up_neither_the_others_nor_the_end(client, served, transport):
    machine = attrs.evolve(served("asyncssh"), transport=transport)
    with Relay(machine.port) as relay:
        relay.silence()
        stuck = asyncio.create_task(client.reaches(relay.before(machine)))
        await eventually(lambda: relay.connections)
        assert await client.reaches(machine)
        assert not stuck.done()
        await client.connector.aclose()
        stuck.cancel()
        await asyncio.gather(stuck, return_exceptions=True)
