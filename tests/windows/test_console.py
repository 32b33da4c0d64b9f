"""What a person does at a Windows console: Ctrl-C, passwords, `shell` and `view`."""

import json
import re
import urllib.request

import pytest

from tests.support.sshd import make_key, sshd
from tests.support.sweeps import as_keys
from tests.support.users import real_user
from tests.support.waiting import until

pytestmark = [pytest.mark.windows, pytest.mark.timeout(600)]

CTRL_C = "\x03"


@pytest.fixture(scope="module")
def server():
    with sshd() as server:
        yield server


def write_ssh_config(laptop, server, **options):
    (laptop.profile / ".ssh").mkdir()
    block = server.block("gpu1", UserKnownHostsFile=None, IdentityAgent="none", **options)
    (laptop.profile / ".ssh/config").write_text(block, newline="\r\n")


def test_ctrl_c_stops_the_trials_and_resume_carries_on(laptop, server):
    laptop.config("python3 clocked.py gate", machines=[server.machine()])
    console = laptop.at_console("run", "config.yml", "--dir", laptop.run_dir)
    until(lambda: console.shown and laptop.clock("start"))
    console.type(CTRL_C, after="1 running")
    assert console.status() == 130
    assert "Stopping the trials" in console.shown
    assert laptop.status()["state"] == "stopped"
    laptop.open_gate()
    laptop.call("resume")
    assert [note["attempt"] for note in laptop.clock("end")] == [2]


def test_ctrl_c_interrupts_a_program_that_waits_for_a_trial(laptop, server):
    source = f"""
        import remotetrial as rt
        with rt.Pool([{as_keys(server.machine())}]) as pool:
            trial = pool.submit("touch {laptop.board}/began; sleep 100")
            try:
                trial.result()
            except KeyboardInterrupt:
                print("interrupted")
                trial.cancel()
    """
    console = laptop.at_console(laptop.write("driver.py", source), program=laptop.wine.python)
    until((laptop.board / "began").exists)
    console.type(CTRL_C)
    assert console.status() == 0
    assert "interrupted" in console.shown


def test_a_password_is_typed_unseen_and_a_detached_run_outlives_its_console(laptop):
    options = {"PasswordAuthentication": "yes"}
    with real_user(password="sécret-ж") as user, sshd(options, user=user) as server:
        write_ssh_config(laptop, server, IdentityFile=None)
        laptop.config("until [ -e ~/go ]; do sleep 0.1; done", machines=["gpu1"])
        console = laptop.at_console("run", "config.yml", "--dir", laptop.run_dir, "--detach")
        console.type("sécrex\x7ft-ж\r", after=f"Password for {user.name}@")
        assert console.status() == 0
        assert "écre" not in console.shown and "Keep it open" not in console.shown
        console.child.close()
        assert laptop.status()["state"] == "running"
        user.write("go", "")
        laptop.call("wait")
    assert laptop.status()["state"] == "finished"


@pytest.mark.parametrize("lets_out", [True, False])
def test_a_terminal_that_ends_its_programs_is_left_or_else_named(laptop, server, lets_out):
    laptop.config("python3 clocked.py gate", machines=[server.machine()])
    source = f"""
        import ctypes, os, subprocess, sys
        kernel = ctypes.WinDLL("kernel32")
        job, limits = kernel.CreateJobObjectW(None, None), (ctypes.c_uint32 * 36)()
        limits[4] = 0x2000 | 0x800 * {lets_out}  # it ends its members, and may let them out
        assert kernel.SetInformationJobObject(job, 9, limits, 144)
        assert kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
        os.environ["__PYVENV_LAUNCHER__"] = sys.executable
        words = "-m", "remotetrial", "run", "config.yml", "--detach"
        subprocess.run([sys._base_executable, *words], check=True, stderr=sys.stderr)
    """
    assert ("Keep it open" in laptop.python(source).said) != lets_out
    state = json.loads(laptop.call("status", "--json").stdout)["state"]
    assert state == ("running" if lets_out else "interrupted")


def test_a_queue_asks_for_the_passphrase_of_the_profiles_key(laptop, server):
    write_ssh_config(laptop, server, IdentityFile=None)
    server.authorize(make_key(laptop.profile / ".ssh/id_ed25519", passphrase="open sesame"))
    console = laptop.at_console("exec", "--on", "gpu1", "--detach", "--", "echo", "done")
    console.type("open sesame\r", after="Passphrase for")
    assert console.status() == 0
    laptop.call("wait")
    assert laptop.call("logs", "0").stdout == "done\n"
    assert server.host_key in (laptop.profile / ".ssh/known_hosts").read_text()


def test_shell_and_view_open_an_ended_run(laptop, server):
    laptop.config("seq 100000", machines=[server.machine()])
    laptop.run()
    console = laptop.at_console("shell", "0")
    console.type("echo $((6 * 7))x; exit 5\r", after="trial 0$")
    assert console.status() == 5
    assert "42x" in console.shown

    console = laptop.at_console("view", "--port", "0")
    [address] = until(lambda: re.findall(r"(http://\S+)\s", console.shown))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address.replace("/?", "/trials/0?")) as answer:
        assert "100000" in json.dumps(json.load(answer)["logs"])
    port = re.findall(r":(\d+)/", address)[0]
    assert "already in use" in laptop.call("view", "--port", port, expect=2).said
    console.type(CTRL_C)
    assert console.status() == 130


def test_a_reader_that_leaves_is_no_error(laptop, server):
    laptop.config("seq 1000000", machines=[server.machine()])
    laptop.run()
    source = """
        import subprocess, sys
        argv = [sys.executable, "-m", "remotetrial", "logs", "0"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as logs:
            logs.stdout.readline()
        sys.exit(logs.returncode)
    """
    assert laptop.python(source).said == ""
