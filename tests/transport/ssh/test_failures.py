"""Each failure names its own cause, in the same words on both transports."""

import asyncio
import socket

import attrs
import pytest

from remotetrial import system
from remotetrial.errors import UnreachableError
from remotetrial.model.machine import Machine
from tests.support.relay import Relay
from tests.support.sshd import make_key, sshd


@pytest.fixture
def machine(served, transport):
    return attrs.evolve(served("asyncssh"), transport=transport)


async def test_name_not_found(client, transport):
    # An empty label is turned down on this machine, so no name server is asked.
    message = await client.failure("no..name", transport=transport)
    assert message.startswith("the name no..name was not found")


async def test_a_name_that_worked_before_is_tried_again(client, served, monkeypatch):
    def offline(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    assert await client.reaches(served("asyncssh"))
    monkeypatch.setattr(socket, "getaddrinfo", offline)
    assert "was not found" in await client.failure(served("asyncssh"), UnreachableError)


async def test_refused(client, machine):
    with Relay(machine.port) as relay:
        relay.refuse()
        message = await client.failure(relay.before(machine), UnreachableError)
    assert message.startswith(f"the connection to 127.0.0.1 port {relay.port} was refused")


async def test_a_dead_address_of_a_name_leaves_the_other(client, served, monkeypatch):
    machine = served("asyncssh")
    with Relay(machine.port) as relay:
        relay.refuse()
        both = [
            (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))
            for port in (relay.port, machine.port)
        ]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: both)
        assert await client.reaches(machine)


async def test_timed_out(client, transport):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        port = mute.getsockname()[1]
        client.configure("ConnectTimeout 1\n")
        message = await client.failure(f"127.0.0.1:{port}", UnreachableError, transport=transport)
    assert message.startswith(f"the connection to 127.0.0.1 port {port} timed out after 1 s")


async def test_not_an_ssh_server(client, transport):
    def web(_, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(web, "127.0.0.1") as server:
        host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        message = await client.failure(host, UnreachableError, transport=transport)
    assert "not be an SSH server" in message


async def test_key_file_missing(client, machine, tmp_path):
    message = await client.failure(attrs.evolve(machine, key_file=tmp_path / "id"))
    assert message == f"the key file {tmp_path / 'id'} does not exist. Correct `key_file`."


async def test_login_refused_for_that_user(client, transport, tmp_path):
    make_key(stranger := tmp_path / "stranger")
    with sshd() as server:
        client.configure(server.block("gpu1", IdentityFile=stranger))
        for machine, user in [
            (server.machine(user="no-such-user", transport=transport), "no-such-user"),
            (Machine("gpu1", transport=transport), server.user),
        ]:
            message = await client.failure(machine)
            assert message.startswith(f"the login was refused for user {user}.")


async def test_no_hint_names_what_windows_lacks(client, transport, monkeypatch):
    monkeypatch.setattr(system, "HAS_CONTROL_MASTER", False)
    monkeypatch.setattr(system, "HAS_SSH_COPY_ID", False)
    with sshd() as server:
        stranger = server.machine(user="no-such-user", transport=transport)
        for machine in (stranger, attrs.evolve(stranger, passphrase="any")):
            message = await client.failure(machine)
            assert "ControlMaster" not in message
            assert "ssh-copy-id" not in message


async def test_no_cipher_in_common(client, transport):
    with sshd({"Ciphers": "3des-cbc"}) as server:
        assert "3des-cbc" in await client.failure(server.machine(transport=transport))
