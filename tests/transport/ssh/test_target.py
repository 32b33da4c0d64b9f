"""SSH configs as people write them."""

import shutil
import socket

import pytest

from remotetrial import system
from remotetrial.errors import MachineError
from remotetrial.model.machine import Machine
from remotetrial.transport.ssh import target
from tests.support.needs import need
from tests.support.sshd import sshd


@pytest.fixture(scope="module")
def server():
    with sshd() as server:
        yield server


@pytest.fixture
def with_ssh():
    need("sshd", shutil.which("ssh"), "install openssh-client")


@pytest.fixture
def without_ssh(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("gpu1", (None, "gpu1", None)),
        ("me@gpu1:2222", ("me", "gpu1", 2222)),
        ("ssh://me@realm@gpu1", ("me@realm", "gpu1", None)),
        ("::1", (None, "::1", None)),
        ("me@2001:db8::22", ("me", "2001:db8::22", None)),
        ("me@[::1]:22", ("me", "::1", 22)),
    ],
)
def test_an_address_is_split(text, parts):
    assert target.split_address(text) == parts


@pytest.mark.parametrize("text", ["", "gpu1:", "gpu1:ssh", "me@", "[::1", "gpu1:0", "gpu1:65536"])
def test_a_broken_address_is_refused(text):
    with pytest.raises(MachineError, match="is not a host"):
        target.split_address(text)


async def test_include_match_and_comments_are_read_as_ssh_reads_them(
    client, server, transport, tmp_path
):
    (tmp_path / "10-lab").write_text(
        f'Match originalhost gpu* exec "test %n = gpu1"\n  Port {server.port} # it\'s odd\n'
        f"Host gpu?\n  User {server.user} # mine\n  IdentityFile {tmp_path}/absent\n"
    )
    (tmp_path / "20-rest").write_text(server.block("*", Port=None, User="someone-else"))
    client.configure(f"Include {tmp_path}/?0-*\nRequestTTY force\nRemoteCommand exit 9\n")
    way = client.connector.transport(Machine("gpu1", transport=transport))
    assert await client.evaluate(way, "os.isatty(1)") == "False"


async def test_a_machines_own_keys_go_before_the_config(client, server, transport):
    client.configure(server.block("gpu1", User="someone-else", Port=1, IdentityFile="/absent"))
    keys = {"key_file": server.key_file, "transport": transport}
    assert await client.reaches(f"{server.user}@gpu1:{server.port}", **keys)
    assert await client.reaches("gpu1", user=server.user, port=server.port, **keys)


async def test_paths_may_hold_spaces_and_tokens(client, server, transport, tmp_path):
    folder = tmp_path / "my keys"
    folder.mkdir()
    shutil.copy(server.key_file, folder / f"{server.user}-127.0.0.1")
    odd = shutil.copy(server.key_file, folder / system.legal_name('100% "mine"'))
    known = f'"{folder}/known hosts"'
    client.configure(
        server.block("gpu1", IdentityFile=f'"{folder}/%r-%h"', UserKnownHostsFile=known),
        server.block("gpu2", IdentityFile="/absent", UserKnownHostsFile=known),
    )
    assert await client.reaches("gpu1", transport=transport)
    assert await client.reaches("gpu2", transport=transport, key_file=odd)
    assert (folder / "known hosts").read_text().count(server.host_key) == 1


async def test_ipv6_works_for_a_machine_and_for_its_gateway(client, transport):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    with sshd(address="::1") as server, sshd(address="::1") as inner:
        client.configure(
            inner.block("inner", ProxyJump=f"[::1]:{server.port}"),
            server.block("::1", HostName=None, Port=None),
        )
        assert await client.reaches(f"[::1]:{server.port}", transport=transport)
        assert await client.reaches("inner", transport=transport)
        assert server.log.count("Accepted publickey") == 2
        assert (server.folder / "known_hosts").read_text().startswith(f"[::1]:{server.port} ")


async def test_a_config_that_ssh_refuses_is_quoted(client, with_ssh):
    client.configure("Host gpu1\n  Prot 22\n")
    assert "line 2: Bad configuration option: prot" in await client.failure("gpu1")


async def test_a_host_is_never_taken_for_an_option(client, with_ssh, tmp_path):
    with pytest.raises(MachineError, match="does not accept this host"):
        await target.resolve(Machine("-oHostName=localhost"))


async def test_a_circle_of_gateways_is_named(client):
    client.configure("Host a\n  ProxyJump b\nHost b\n  ProxyJump a\n")
    with pytest.raises(MachineError, match="ProxyJump goes in a circle"):
        await target.resolve(Machine("a"))


async def test_the_config_still_applies_where_there_is_no_ssh(client, served, tmp_path, request):
    machine = served("asyncssh")
    request.getfixturevalue("without_ssh")
    client.configure(
        f"Host gpu1\n  HostName 127.0.0.1\n  Port {machine.port}\n  IdentityFile /absent\n"
        f"  IdentityFile {machine.key_file}\n  UserKnownHostsFile {tmp_path}/known\n"
    )
    assert await client.reaches("gpu1")
    assert len(client.notices) == 1
    assert "needs `ssh` here" in await client.failure("gpu1", transport="openssh")


async def test_gateways_and_strictness_are_read_where_there_is_no_ssh(client, without_ssh):
    client.configure(
        "Host a\n  ProxyJump me@b:2200\n  StrictHostKeyChecking yes\n"
        "Host b\n  ProxyCommand connect '%h x' %p\n"
    )
    found = await target.resolve(Machine("a"))
    assert (found.strict, found.jump.account) == (True, "me@b:2200")
    assert found.jump.proxy_command == system.command_line(["connect", "b x", "2200"])
