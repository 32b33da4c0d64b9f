import asyncio
import os
import shlex
import subprocess

import pytest

from tests.support.sshd import make_key, sshd


@pytest.fixture(scope="module")
def server():
    with sshd() as server:
        yield server


@pytest.fixture
def known(client, server, tmp_path):
    """The known_hosts file of `gpu1`, and of the same server as `strict` and `hashed`."""
    path = tmp_path / "new folder" / "known_hosts"
    path.parent.mkdir()
    file = {"UserKnownHostsFile": f'"{path}"'}
    client.configure(
        server.block("gpu1", **file),
        server.block("strict", StrictHostKeyChecking="yes", **file),
        server.block("lax", StrictHostKeyChecking="no", **file),
        server.block("hashed", HashKnownHosts="yes", HostKeyAlias="box", **file),
    )
    return path


def name_of(server):
    return f"[127.0.0.1]:{server.port}"


async def test_a_new_key_is_recorded_and_announced_once(client, server, known, transport):
    end = "\n" if transport == "openssh" else ""  # OpenSSH 9.2 itself needs the newline.
    known.write_text(f"a broken line\nother ssh-ed25519 AAAA\n# the last line{end}")
    for _ in range(2):
        assert await client.reaches("gpu1", transport=transport)
    [notice] = client.notices
    assert notice.startswith(f"New host key for {name_of(server)} ")
    assert known.read_text().splitlines()[3:] == [f"{name_of(server)} {server.host_key}"]


async def test_logins_at_once_record_a_key_once(client, known):
    assert all(await asyncio.gather(*(client.reaches("gpu1") for _ in range(3))))
    assert len(known.read_text().splitlines()) == len(client.notices) == 1


async def test_we_and_ssh_read_the_hashed_entry_that_we_wrote(client, known):
    assert await client.reaches("hashed")
    client.configure("StrictHostKeyChecking yes\n", client.config.read_text())
    assert await client.reaches("hashed")
    assert known.read_text().startswith("|1|")
    assert len(known.read_text().splitlines()) == 1
    ssh = ["ssh", "-F", client.config, "-oStrictHostKeyChecking=yes", "hashed", "true"]
    assert subprocess.run(ssh, stdin=subprocess.DEVNULL).returncode == 0


@pytest.mark.parametrize(
    "start",
    ["{} ", "other,{},third ", "{}\t", "  {} ", "[127.0.0.?]:* ", "!other,* ", "127.0.0.1 "],
)
async def test_each_form_of_entry_is_found(client, server, known, start):
    known.write_text(f"|1|broken hash\n{start.format(name_of(server))}{server.host_key} a note\n")
    assert await client.reaches("strict")


async def test_strict_checking_refuses_a_new_key(client, server, known, transport):
    message = await client.failure("strict", transport=transport)
    assert message.startswith(f"the host key of {name_of(server)} is not on record")
    assert not known.exists()


@pytest.mark.parametrize(("kind", "alias"), [("ed25519", "lax"), ("ecdsa", "gpu1")])
async def test_a_changed_key_is_refused_until_the_named_fix_is_run(
    client, server, known, transport, tmp_path, kind, alias
):
    known.write_text(f"{name_of(server)} {make_key(tmp_path / 'old', '-t', kind)}")
    logins = server.log.count("Accepted")
    message = await client.failure(alias, transport=transport)
    assert message.startswith(f"the host key of {name_of(server)} has changed")
    assert server.log.count("Accepted") == logins
    fix = message.partition("run: ")[2].replace(os.sep, "/")
    subprocess.run(shlex.split(fix), check=True, capture_output=True)
    assert await client.reaches(alias, transport=transport)


async def test_another_port_of_a_known_name_is_new_and_not_changed(client, known, tmp_path):
    known.write_text(f"127.0.0.1 {make_key(tmp_path / 'port 22')}")
    assert await client.reaches("gpu1")


async def test_a_revoked_key_is_refused(client, server, known, transport):
    known.write_text(f"@revoked * {server.host_key}\n")
    message = await client.failure("gpu1", transport=transport)
    assert "cannot be trusted: host key is revoked" in message


async def test_the_recorded_kind_of_key_is_asked_for(client, tmp_path):
    public = make_key(tmp_path / "rsa", "-t", "rsa", "-b", "2048")
    make_key(tmp_path / "ed")
    with sshd({"HostKey": f"{tmp_path}/ed\nHostKey {tmp_path}/rsa"}) as server:
        (server.folder / "known_hosts").write_text(f"{name_of(server)} {public}")
        client.configure(server.block("gpu1"))
        assert await client.reaches("gpu1")
    assert client.notices == []


async def test_a_host_certificate_is_trusted_through_its_authority(client, tmp_path):
    authority = make_key(tmp_path / "ca")
    make_key(host := tmp_path / "host")
    sign = ["ssh-keygen", "-q", "-s", tmp_path / "ca", "-h", "-I", "id", "-n", "127.0.0.1"]
    subprocess.run([*sign, f"{host}.pub"], check=True)
    with sshd({"HostKey": host, "HostCertificate": f"{host}-cert.pub"}) as server:
        (server.folder / "known_hosts").write_text(f"@cert-authority * {authority}")
        client.configure(server.block("gpu1", StrictHostKeyChecking="yes"))
        assert await client.reaches("gpu1")


async def test_a_file_that_cannot_be_written_is_mentioned(client, server):
    client.configure(server.block("gpu1", UserKnownHostsFile=server.key_file / "known_hosts"))
    assert await client.reaches("gpu1")
    assert "not recorded in" in client.notices[0]
