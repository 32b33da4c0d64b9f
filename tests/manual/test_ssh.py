"""The blocks that log in to a machine, or prepare one."""

import shutil
import tempfile

import pytest

import remotetrial as rt
from remotetrial.testing import simulated_hosts
from tests.manual.pages import block_with, runs
from tests.manual.reader import NAMES, need_ssh, runs_in
from tests.support.needs import need
from tests.support.sshd import home_of, sshd
from tests.support.waiting import until


@pytest.mark.parametrize("name", [*NAMES, "cluster", "me@gpu2.example.org"])
def test_no_name_leads_beyond_loopback(reader, name):
    need_ssh()
    settings = reader.sh(f"ssh -G {name}").splitlines()
    assert "hostname 127.0.0.1" in settings
    assert ("proxycommand false" in settings) == (name not in NAMES)


@runs("docs/how-to/shut-the-laptop.md", "ssh server")
def test_dispatching_from_a_server(reader, lab, block):
    need_ssh()
    home = home_of(lab.machines["server"])
    space = {"x": list(range(20))}
    keys = {"space": space, "concurrency": 2, "machines": ["gpu1", "gpu2"], "gpus": 1}
    reader.config("python3 clocked.py gate", **keys)
    shutil.copytree(reader.code, home, dirs_exist_ok=True)
    login, detach, widen, swap, stop = block.splitlines()

    def later(line):
        """Each line has a login of its own."""
        return reader.sh(login, typed=line.replace("RUN", run.name) + "\n")

    def running():
        return sorted(each.machine for each in rt.load(run).trials if each.state == "running")

    said = reader.sh(login, typed=detach + "\n")
    [run] = runs_in(home)
    try:
        assert run.name in said
        until(lambda: len(running()) == 2)
        later(widen)
        until(lambda: running() == ["gpu1", "gpu1", "gpu2", "gpu2"])
        later(swap)
        on_gpu2 = [each.number for each in rt.load(run).trials if each.machine == "gpu2"]
        for number in on_gpu2:
            reader.open_gate(number)
        until(lambda: running() == ["gpu1", "gpu1", "gpu3", "gpu3"])
    finally:
        said = later(stop)
    assert "has stopped" in said and running() == []
    assert [each.number for each in rt.load(run).trials if each.state == "succeeded"] == on_gpu2


@pytest.fixture
def cluster(reader, lab):
    """An OpenSSH server under the page's `Host` block, whose socket is kept out of the real `~`."""
    with sshd() as server, tempfile.TemporaryDirectory(prefix="rt-", dir="/tmp") as sockets:
        own = server.block(
            "cluster",
            ControlPath=f"{sockets}/master-%C",
            ProxyCommand="none",
            StrictHostKeyChecking="accept-new",
        )
        lab.write_ssh_config(
            first=own + block_with("docs/how-to/connect-to-machines.md", "Host cluster")
        )
        try:
            yield server
        finally:
            reader.sh("ssh -O exit cluster || true")
            lab.write_ssh_config()


@runs("docs/how-to/connect-to-machines.md", "ssh cluster true")
def test_a_run_shares_the_login_that_was_made_by_hand(reader, cluster, block):
    reader.config(machines=[{"host": "cluster", "transport": "openssh"}], gpus=0)
    reader.sh(block)
    [trial] = reader.trials()
    assert (trial.state, trial.machine) == ("succeeded", "cluster")
    assert cluster.log.count("Accepted publickey") == 1
    assert "Master running" in reader.sh("ssh -O check cluster")


@runs("docs/reference/ssh.md", "exec fish")
def test_the_start_up_line_gives_fish_to_people_only(reader, block):
    need("shells", shutil.which("fish") and shutil.which("bash"), "install fish and bash")
    file = reader.write("bashrc", block + f"touch {reader.board}/read\n")
    assert "FISH" in reader.sh("bash --rcfile bashrc -i", typed="string upper fish\n")
    assert not (reader.board / "read").exists()
    with simulated_hosts(1, env={"SHELL": shutil.which("bash"), "BASH_ENV": str(file)}) as machines:
        reader.config(machines=machines)
        reader.run()
    assert (reader.board / "read").exists()


@runs("docs/how-to/connect-to-machines.md", "simulated_hosts")
def test_simulated_hosts(reader, block):
    assert reader.python(block) == "succeeded\n"
