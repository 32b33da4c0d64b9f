"""Windows' OpenSSH: its agent's pipe, its paths and its ProxyCommand. These run in Windows."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from remotetrial import system
from remotetrial.model.machine import Machine
from remotetrial.transport.ssh import target
from tests.support.sshd import make_key, sshd
from tests.transport.conftest import Client, client  # noqa: F401
from tests.windows import bridge

PROXY = """
import os, socket, sys, threading
far = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def send():
    while data := os.read(0, 4096):
        far.sendall(data)
    os._exit(0)
threading.Thread(target=send).start()
while data := far.recv(4096):
    os.write(1, data)
"""


@pytest.fixture(scope="module")
def server():
    with sshd() as server:
        yield server


@pytest.fixture
async def agent(tmp_path_factory):
    """Linux's ssh-agent behind the pipe of Windows' own. Gives a way to add keys."""
    path = tmp_path_factory.mktemp("a") / "s"

    async def serve(reader, writer):
        while size := await reader.read(4):
            request = size + await reader.readexactly(int.from_bytes(size))
            with bridge.in_linux("ask_agent", path, request) as answer:
                writer.write(answer)
        writer.close()

    def protocol():
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), serve)

    with bridge.in_linux("agent", path):
        loop = asyncio.get_running_loop()
        [pipe] = await loop.start_serving_pipe(protocol, r"\\.\pipe\openssh-ssh-agent")
        yield lambda key: bridge.run(["ssh-add", key], SSH_AUTH_SOCK=path)
        pipe.close()


async def test_a_key_held_only_by_the_agent_logs_in(client, server, agent, tmp_path):  # noqa: F811
    client.configure(server.block("gpu*", IdentityFile="absent", IdentityAgent=None))
    server.authorize(make_key(tmp_path / "held"))
    assert "no key to offer" in await client.failure("gpu1")
    agent(tmp_path / "held")
    assert all(await asyncio.gather(*(client.reaches(f"gpu{n}") for n in range(4))))


async def test_the_config_is_read_by_ssh_exe(client, server, with_ssh_exe):  # noqa: F811
    match = 'Match originalhost gpu1 exec "true"\n'
    client.configure(match, f"  Port {server.port} # mine\n", server.block("*", Port=None))
    assert await client.reaches("gpu1")
    assert server.host_key in (server.folder / "known_hosts").read_text()


async def test_paths_are_read_as_ssh_exe_prints_them(client, monkeypatch, with_ssh_exe):  # noqa: F811
    lines = (
        r"userknownhostsfile C:\Users\Zoë Doe/.ssh/known_hosts \\files\me/.ssh/known_hosts2",
        r"globalknownhostsfile __PROGRAMDATA__\ssh/ssh_known_hosts __PROGRAMDATA__/ssh/two",
        "identityfile ~/.ssh/id_rsa",
        r"identityfile C:\it's $mine\id",
        r"proxycommand C:\Windows\System32\OpenSSH\ssh.exe -W %h:%p gate",
    )

    async def printed(_):
        return 0, "\r\n".join(lines), ""

    monkeypatch.setattr(target, "run", printed)
    found, shared = await target.resolve(Machine("a")), Path(os.environ["PROGRAMDATA"], "ssh")
    assert list(map(str, found.user_known_hosts)) == [
        r"C:\Users\Zoë Doe\.ssh\known_hosts",
        r"\\files\me\.ssh\known_hosts2",
    ]
    assert found.global_known_hosts == (shared / "ssh_known_hosts", shared / "two")
    assert found.identity_files == (Path.home() / ".ssh/id_rsa", Path(r"C:\it's $mine\id"))
    assert found.proxy_command.endswith(r"\ssh.exe -oBatchMode=yes -W a:22 gate")


def test_gits_ssh_and_one_in_the_current_folder_are_passed_over(tmp_path, monkeypatch):
    for name in ("git/ssh.exe", "git/msys-2.0.dll", "own/ssh.exe", "ssh.exe"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f";{tmp_path / 'git'};{tmp_path / 'own'}")
    assert system.ssh_program() == str(tmp_path / "own/ssh.exe")


@pytest.mark.parametrize("loop", [asyncio.ProactorEventLoop, asyncio.SelectorEventLoop])
def test_a_proxy_command_carries_the_login_on_either_loop(server, tmp_path, monkeypatch, loop):
    (tmp_path / "my proxy.py").write_text(PROXY)
    command = f'{sys.executable} "{tmp_path / "my proxy.py"}" %h %p'
    monkeypatch.setenv(target.CONFIG_VARIABLE, str(tmp_path / "config"))

    async def log_in():
        ours = Client(tmp_path / "config")
        ours.configure(server.block("gpu1", ProxyCommand=command))
        try:
            way = ours.connector.transport(Machine("gpu1"))
            return await ours.evaluate(way, "'x' * (3 << 20)")
        finally:
            await ours.connector.aclose()

    with asyncio.Runner(loop_factory=loop) as runner:
        assert len(runner.run(log_in())) == 3 << 20


async def test_this_computer_is_no_machine(client):  # noqa: F811
    assert "inside WSL" in await client.failure(Machine())
