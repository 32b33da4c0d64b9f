"""Decisions that need systemd or macOS, on stand-ins for what those systems answer."""

import getpass
import os
import sys

import pytest

from remotetrial.runner import session
from tests.faults.lab import hook

SESSION = "0::/user.slice/user-1000.slice/session-4.scope"
MANAGED = "0::/user.slice/user-1000.slice/user@1000.service/app.slice/remotetrial-1.scope"


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Sets the process's cgroup, and what logind says. Gives the file of `busctl`'s calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def pretend(cgroup, kills="false", only="0", excluded='1 "nobody"', lingers="no"):
        monkeypatch.setattr(session, "read_text", lambda _: cgroup)
        properties = f"printf '%s\\n' 'b {kills}' 'as {only}' 'as {excluded}'"
        scripts = {"busctl": f'echo "$@" >> {tmp_path}/calls; {properties}'}
        for name, text in {**scripts, "loginctl": f"echo Linger={lingers}"}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        return tmp_path / "calls"

    return pretend


@pytest.mark.parametrize(
    ("cgroup", "answers", "ends"),
    [
        (SESSION, {}, False),
        (SESSION, {"kills": "true"}, True),
        (SESSION, {"kills": "true", "excluded": f'1 "{getpass.getuser()}"'}, False),
        (SESSION, {"only": f'1 "{getpass.getuser()}"'}, True),
        (MANAGED, {"kills": "true"}, True),
        (MANAGED, {"kills": "true", "lingers": "yes"}, False),
        ("0::/system.slice/ssh.service", {"kills": "true"}, False),
    ],
)
def test_whether_a_logout_ends_us(system, cgroup, answers, ends):
    system(cgroup, **answers)
    assert session.ends_at_logout() == ends


@pytest.mark.parametrize("kills", ["true", "false"])
def test_we_leave_the_session_only_where_it_would_kill_us(system, kills):
    calls = system(SESSION, kills=kills)
    session.outlive_logout("run")
    assert ("StartTransientUnit" in calls.read_text()) == (kills == "true")


def test_a_detached_run_warns_where_a_logout_would_end_it(project):
    hook(project, "from remotetrial.runner import session; session.ends_at_logout = lambda: True")
    project.config("python3 clocked.py gate", gpus=0)
    assert "loginctl enable-linger" in project.run("--detach").said
    project.call("stop", project.run_dir)


def test_detaching_forks_before_sqlite_is_used(project):
    hook(
        project,
        """
        import os, sqlite3
        connect = sqlite3.connect
        def then_forbid_forks(*arguments, **keys):
            os.fork = None
            return connect(*arguments, **keys)
        sqlite3.connect = then_forbid_forks
        """,
    )
    project.config("python3 clocked.py gate", gpus=0)
    for words in (["run", "config.yml", "--dir"], ["resume"]):
        assert "in the background" in project.call(*words, project.run_dir, "--detach").said
        project.call("stop", project.run_dir)


def test_without_proc_the_boot_mark_comes_from_sysctl(monkeypatch):
    monkeypatch.setattr(session, "read_text", lambda _: "")
    monkeypatch.setattr(session, "_ask", lambda line: line.split()[-1])
    assert session.boot_mark() == "kern.bootsessionuuid"


def test_on_macos_trials_start_cold(project, tmp_path):
    """The runner's Python is a script here, which makes it take itself for macOS's."""
    python = tmp_path / "python"
    pretend = "import sys, subprocess, socket; sys.platform = 'darwin';"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} "$1" "{pretend}$2" "$3"\n')
    python.chmod(0o755)
    project.write("t.py", "import sys; assert 'colorsys' not in sys.modules")
    machines = [{"host": "local", "python": str(python)}]
    project.config("python3 t.py", machines=machines, preload=["colorsys"], gpus=0)
    assert "trials start cold: on macOS" in project.run().said
