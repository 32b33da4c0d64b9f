"""Keys, agents and certificates, against OpenSSH."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from remotetrial.model.machine import Machine
from tests.support.sshd import make_key, sshd
from tests.support.waiting import until

RSA = ("-t", "rsa", "-b", "2048")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    make_key(path := tmp_path_factory.mktemp("authority") / "ca")
    return path


@pytest.fixture(scope="module")
def server(authority):
    with sshd({"TrustedUserCAKeys": f"{authority}.pub"}) as server:
        yield server


@pytest.fixture
def key(client, server, tmp_path):
    """Where `gpu1` looks for its key."""
    path = tmp_path / "key"
    client.configure(server.block("gpu1", IdentityFile=path, IdentityAgent=None))
    return path


@pytest.fixture
def add_to_agent(server, client, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as agent:
            agent.stdout.readline()
            until(path.exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
            yield lambda *keys: subprocess.run(["ssh-add", "-q", *keys], check=True)
            agent.terminate()


def certify(key, authority, user):
    command = ["ssh-keygen", "-q", "-s", authority, "-I", "id", "-n", user, f"{key}.pub"]
    subprocess.run(command, check=True)


def strangers(folder):
    """More keys than a server lets a client try."""
    keys = [folder / f"stranger{number}" for number in range(7)]
    for key in keys:
        make_key(key)
    return keys


@pytest.mark.parametrize("options", [RSA, (*RSA, "-m", "PEM"), ("-t", "ecdsa")], ids=" ".join)
async def test_each_kind_of_key_logs_in(client, server, key, options):
    server.authorize(make_key(key, *options))
    assert await client.reaches("gpu1")


async def test_a_key_held_only_by_the_agent_logs_in(
    client, server, key, add_to_agent, tmp_path, transport
):
    server.authorize(make_key(tmp_path / "held", *RSA))
    add_to_agent(tmp_path / "held")
    assert await client.reaches("gpu1", transport=transport)


async def test_a_crowded_agent_does_not_use_up_the_tries(
    client, server, key, add_to_agent, tmp_path
):
    add_to_agent(*strangers(tmp_path))
    assert "MaxAuthTries" in await client.failure("gpu1")
    server.authorize(make_key(key))
    assert await client.reaches("gpu1")


async def test_a_public_half_picks_one_key_of_the_agent(client, server, add_to_agent, tmp_path):
    keys = strangers(tmp_path)
    add_to_agent(*keys)
    server.authorize(Path(f"{keys[-1]}.pub").read_text())
    picked = {"IdentitiesOnly": "yes", "IdentityAgent": os.environ["SSH_AUTH_SOCK"]}
    client.configure(
        server.block("right", IdentityFile=f"{keys[-1]}.pub", **picked),
        server.block("wrong", IdentityFile=f"{keys[0]}.pub", **picked),
    )
    assert await client.reaches("right")
    assert "MaxAuthTries" not in await client.failure("wrong")


async def test_a_dead_agent_is_harmless(client, server, key, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "/tmp/no such agent")
    server.authorize(make_key(key))
    assert await client.reaches("gpu1")


@pytest.mark.parametrize("options", [(), RSA], ids=["ed25519", "rsa"])
@pytest.mark.parametrize("place", ["beside", "named", "agent", "beside, key in agent"])
async def test_a_certificate_logs_in(client, server, key, authority, add_to_agent, place, options):
    make_key(key, *options)
    if place == "beside, key in agent":
        add_to_agent(key)
        key.unlink()
    certify(key, authority, server.user)
    if place == "named":
        named = shutil.move(f"{key}-cert.pub", key.with_name("certificate"))
        client.configure(server.block("gpu1", IdentityFile=key, CertificateFile=named))
    elif place == "agent":
        add_to_agent(key)
        for path in key.parent.glob("key*"):
            path.unlink()
    assert await client.reaches("gpu1")


@pytest.mark.parametrize("options", [(), (*RSA, "-m", "PEM")], ids=["openssh", "pem"])
async def test_an_encrypted_key_takes_its_passphrase_from_a_variable(
    client, server, key, monkeypatch, options
):
    server.authorize(make_key(key, *options, passphrase="open sesame"))
    Path(f"{key}.pub").unlink()
    assert f"the key {key} is encrypted" in await client.failure("gpu1")
    assert "KEY_WORD, which is not set" in await client.failure("gpu1", passphrase="${KEY_WORD}")
    message = await client.failure("gpu1", passphrase="not this")
    assert f"the passphrase for {key} is wrong" in message
    assert "not this" not in message
    monkeypatch.setenv("KEY_WORD", "open sesame")
    assert await client.reaches("gpu1", passphrase="${KEY_WORD}")


async def test_a_passphrase_is_typed_once_for_all_machines(client, server, key):
    server.authorize(make_key(key, passphrase="open sesame"))
    client.will_type("mistyped", "open sesame")
    assert all(await asyncio.gather(*(client.reaches("gpu1") for _ in range(3))))
    assert client.questions == [(f"Passphrase for {key}: ", False)] * 2


async def test_no_passphrase_is_asked_for_a_key_that_the_server_does_not_want(client, server, key):
    make_key(key, passphrase="open sesame")
    client.configure(f"IdentityFile {key}\n", server.block("gpu1"))
    client.will_type()
    assert await client.reaches("gpu1")
    assert client.questions == []


async def test_a_file_that_is_no_key_is_named(client, key):
    key.write_text("not a key\n")
    assert f"{key} is not a private key" in await client.failure(Machine("gpu1", key_file=key))
