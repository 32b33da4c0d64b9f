import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from remotetrial.errors import ConfigError, MachineError
from remotetrial.testing import simulated_hosts
from remotetrial.testing.hosts import hosts_in
from remotetrial.transport import Connector
from tests.support.needs import ROOT
from tests.support.sshd import gpus_of, home_of, hosts, on_both_servers
from tests.support.waiting import until

LIST_GPUS = "nvidia-smi --query-gpu=uuid --format=csv,noheader"
DAEMON = (
    f"{sys.executable} -c 'import os, signal, time; os.fork() and os._exit(0); os.setsid(); "
    "signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True); os.closerange(0, 3); "
    "time.sleep(120)'"
)
KILLED_CALLER = """
import os, sys
from remotetrial.testing.hosts import *
from tests.testing.test_hosts import DAEMON, run
with hosts_in(sys.argv[1], 1, 0) if sys.argv[1:] else simulated_hosts(1, 0) as [machine]:
    print(run(machine, DAEMON), machine.port, machine.key_file, flush=True)
    os.kill(os.getpid(), 9)
"""


def run(machine, line):
    async def run():
        connector = Connector(pytest.fail, None)
        try:
            channel = await connector.transport(machine).open(line)
            output = b""
            while data := await channel.read():
                output += data
            return output.decode().strip()
        finally:
            await connector.aclose()

    return asyncio.run(run())


def exists(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def listening(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


@on_both_servers
def test_each_host_has_its_own_home_tmp_and_gpus(server_kind, monkeypatch):
    monkeypatch.setenv("CALLERS_SECRET", "x")
    line = 'echo "$HOME|$TMPDIR|$GIVEN|$CALLERS_SECRET|"; ' + LIST_GPUS
    with hosts(server_kind, 2, gpus=3, env={"GIVEN": "a b"}) as machines:
        seen = [run(machine, line).split("|") for machine in machines]
        for machine, (home, _, given, secret, uuids) in zip(machines, seen, strict=True):
            assert (home, given, secret) == (str(home_of(machine)), "a b", "")
            assert uuids.split() == gpus_of(machine).uuids
    assert [a != b for a, b in zip(*seen, strict=True)] == [True, True, False, False, True]


def test_leaving_the_block_ends_every_process_and_removes_every_file():
    with simulated_hosts(1) as [machine]:
        daemon = run(machine, DAEMON)
        assert exists(daemon)
    assert not exists(daemon)
    assert not listening(machine.port)
    assert not Path(machine.key_file).parent.exists()


def test_only_the_key_made_for_these_hosts_logs_in():
    with simulated_hosts(1, 0) as [ours], simulated_hosts(1, 0) as [theirs]:
        assert Path(ours.key_file).stat().st_mode & 0o077 == 0
        with pytest.raises(MachineError, match=r"host key .* has changed"):
            run(attrs.evolve(ours, port=theirs.port), "true")
        Path(ours.key_file).write_bytes(Path(theirs.key_file).read_bytes())
        with pytest.raises(MachineError, match="the login was refused"):
            run(ours, "true")


def test_the_users_ssh_config_does_not_apply(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("Host *\n  ProxyCommand false\n")
    monkeypatch.setenv("REMOTETRIAL_SSH_CONFIG", str(tmp_path / "config"))
    with simulated_hosts(1, 0) as [machine]:
        assert run(machine, "echo in") == "in"


def killed_caller(*arguments):
    command = [sys.executable, "-c", KILLED_CALLER, *arguments]
    daemon, port, key = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE).stdout.split()
    until(lambda: not listening(int(port)))
    return int(daemon), int(port), Path(os.fsdecode(key))


def test_a_killed_caller_leaves_nothing_behind():
    daemon, _, key = killed_caller()
    until(lambda: not key.parent.exists())
    assert not exists(daemon)


def test_the_hosts_of_a_run_outlive_a_killed_caller_and_come_back(tmp_path):
    daemon, port, _ = killed_caller(tmp_path)
    try:
        scratch = (tmp_path / "scratch").read_text()
        with hosts_in(tmp_path, 1, 0) as [machine]:
            assert exists(daemon)
            assert machine.port == port
            assert run(machine, "echo $TMPDIR") == f"{scratch}/0"
        assert not os.path.exists(scratch)
    finally:
        os.kill(daemon, 9)


def test_a_port_that_was_taken_meanwhile_is_replaced(tmp_path):
    with hosts_in(tmp_path, 1, 1) as [before]:
        uuids = gpus_of(before).uuids
    with socket.create_server(("127.0.0.1", before.port)), hosts_in(tmp_path, 1, 1) as [after]:
        assert run(after, LIST_GPUS).split() == uuids


@pytest.mark.parametrize(("count", "gpus"), [(0, 1), (1, -1)])
def test_impossible_numbers_are_refused(count, gpus):
    with pytest.raises(ConfigError, match="cannot simulate"), simulated_hosts(count, gpus):
        pass
