"""Fits the project's own tests to the Windows Python: their servers start in Linux."""

import fnmatch
import functools
import os
import subprocess
import sys
import types

import pytest

from tests.windows import bridge
from tests.windows.left_out import LEFT_OUT


def _needs_linux(*_, **__):
    pytest.skip("it needs Linux's accounts")


def _run(argv, check=False, _here=subprocess.run, **options):
    """The tests' own calls of OpenSSH's programs go to Linux."""
    if argv[0] not in ("ssh", "ssh-keygen"):
        return _here(argv, check=check, **options)
    done = subprocess.CompletedProcess(argv, *bridge.run(argv))
    assert not (check and done.returncode), done.stderr
    return done


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests():
    users = sys.modules["tests.support.users"] = types.ModuleType("users")
    users.SYSTEM_PATH, users.real_user = "", _needs_linux
    from tests.support import sshd

    sshd.sshd = functools.partial(bridge.in_linux, "sshd")
    sshd.hosts = functools.partial(bridge.in_linux, "hosts")
    sshd.need = lambda *_: None  # it would look for programs here
    subprocess.run = _run


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, patterns in LEFT_OUT.items():
            if any(fnmatch.fnmatchcase(item.nodeid, f"*{each}*") for each in patterns):
                item.add_marker(pytest.mark.skip(reason))


@pytest.fixture(autouse=True)
def _home_is_the_profile(monkeypatch):
    """Tests move the home folder by setting HOME."""
    setenv = monkeypatch.setenv

    def set_both(name, value):
        for each in (name, "USERPROFILE") if name == "HOME" else (name,):
            setenv(each, value)

    monkeypatch.setattr(monkeypatch, "setenv", set_both)


@pytest.fixture
def with_ssh_exe(monkeypatch):
    monkeypatch.setenv("PATH", os.environ["REMOTETRIAL_TEST_SSH"] + ";" + os.environ["PATH"])


@pytest.fixture(autouse=True)
def _ssh_exe_where_it_matters(request):
    """It takes a second to start. Without it asyncssh reads the config."""
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    is_the_transport = (given.get("transport") or given.get("way", "")).startswith("openssh")
    is_about_it = request.path.name in ("test_hostkeys.py", "test_target.py")
    is_about_it |= "test_a_gateway_that_wants_a_password" in request.node.name
    if is_the_transport or is_about_it or "ssh/test_openssh.py" in request.node.nodeid:
        request.getfixturevalue("with_ssh_exe")
