"""`transport: openssh` with the user's ControlMaster logins."""

import contextlib
import shutil
import subprocess

import pytest

from remotetrial.errors import UnreachableError
from remotetrial.model.machine import Machine
from remotetrial.transport import boot
from tests.support.needs import need
from tests.support.sshd import sshd
from tests.support.waiting import eventually, until

GPU1 = Machine("gpu1", transport="openssh")


@contextlib.contextmanager
def logged_in(client, server, alias, *other_blocks):
    """A login that cannot be repeated, as after a one-time code."""
    path = server.folder / "master"
    sharing = {"ControlMaster": "auto", "ControlPath": path, "StrictHostKeyChecking": "accept-new"}
    client.configure(server.block(alias, **sharing), *other_blocks)
    command = ["ssh", "-F", client.config, "-qN", alias]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as master:
        try:
            until(path.exists)
            (server.folder / "authorized_keys").write_text("")
            yield master
        finally:
            master.kill()  # ssh sometimes misses a TERM that comes as a channel closes


async def test_a_masters_login_is_used_and_left_running(client):
    with sshd() as server, logged_in(client, server, "gpu1") as master:
        for _ in range(2):
            assert await client.reaches(GPU1)
            await client.connector.aclose()
        assert master.poll() is None
        assert server.log.count("Accepted") == 1


async def test_closing_ends_the_input_of_a_command_under_a_master(client, tmp_path):
    with sshd() as server, logged_in(client, server, "gpu1"):
        source = f"print(flush=True); i.read(); open('{tmp_path}/ended', 'w')".encode()
        channel = await boot(client.connector.transport(GPU1), source)
        await channel.read()
        await channel.aclose()
        await eventually((tmp_path / "ended").exists)


async def test_the_masters_end_is_a_lost_link_and_then_a_login_to_renew(client):
    with sshd() as server, logged_in(client, server, "gpu1") as master:
        channel = await boot(client.connector.transport(GPU1), b"print(flush=True); i.read()")
        await channel.read()
        master.terminate()
        master.wait()
        with pytest.raises(UnreachableError, match="the connection was lost"):
            await channel.read()
        assert "ssh -fNM gpu1" in await client.failure(GPU1)


async def test_a_gateways_master_is_used(client):
    with sshd() as gateway, sshd() as inner:
        with logged_in(client, gateway, "gate", inner.block("gpu1", ProxyJump="gate")):
            assert await client.reaches(GPU1)
        assert gateway.log.count("Accepted") == 1


async def test_we_never_become_the_master(client):
    with sshd() as server:
        path = server.folder / "master"
        options = {"ControlMaster": "auto", "ControlPath": path, "ControlPersist": "5"}
        client.configure(server.block("gpu1", **options))
        assert await client.reaches(GPU1)
        assert not path.exists()


async def test_a_password_is_refused_rather_than_ignored(client):
    need("sshd", shutil.which("ssh"), "install openssh-client")
    message = await client.failure("127.0.0.1", transport="openssh", password="${SECRET}")
    assert "cannot hand `password`" in message
