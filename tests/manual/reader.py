"""Someone who follows the manual, and the machines that the manual names."""

import contextlib
import importlib.util
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import remotetrial as rt
from remotetrial.record.folder import JOURNAL
from remotetrial.testing import simulated_hosts
from remotetrial.testing.gpus import SimulatedGpus
from remotetrial.transport.ssh.target import CONFIG_VARIABLE, PINNED_SUFFIX
from tests.support.needs import ROOT, need
from tests.support.sweeps import Project

NAMES = ("gpu1", "gpu2", "gpu3", "server")

# It comes last, and ssh keeps the first value of each setting. So no name is ever looked up, and
# one that has no block of its own reaches nothing.
_EVERY_HOST = """
Host *
  HostName 127.0.0.1
  ProxyCommand false
  IdentitiesOnly yes
  IdentityAgent none
  GlobalKnownHostsFile /dev/null
"""


class Lab:
    """Loopback hosts under the manual's names, with two simulated GPUs each.

    ssh finds `~` in the user database and not in HOME. So `environ` names the config for
    remotetrial, and its PATH has an `ssh` that passes the same file to the real one.
    """

    def __init__(self, folder):
        self.ssh_config = folder / "ssh_config"
        self._stack = contextlib.ExitStack()
        (programs := folder / "bin").mkdir()
        if ssh := shutil.which("ssh"):
            words = shlex.join([ssh, "-F", str(self.ssh_config)])
            (programs / "ssh").write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (programs / "ssh").chmod(0o755)
        path = f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        shared = {CONFIG_VARIABLE: str(self.ssh_config), "OMP_NUM_THREADS": "1"}
        # The reader's own GPUs are simulated too, so that a real one is left alone.
        self.environ = {**shared, "PATH": f"{SimulatedGpus(folder / 'gpus', 2).bin}:{path}"}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", path)
            machines = self._stack.enter_context(simulated_hosts(len(NAMES), env=shared))
        self.machines = dict(zip(NAMES, machines, strict=True))
        self.write_ssh_config()

    def write_ssh_config(self, first=""):
        aliases = "".join(
            f"Host {name}\n"
            f"  Port {machine.port}\n"
            f"  ProxyCommand none\n"
            f"  IdentityFile {machine.key_file}\n"
            f"  UserKnownHostsFile {machine.key_file}{PINNED_SUFFIX}\n"
            for name, machine in self.machines.items()
        )
        self.ssh_config.write_text(first + aliases + _EVERY_HOST)

    def close(self):
        self._stack.close()


class Reader(Project):
    """A project in which the lab's names work, and into which blocks are typed."""

    def __init__(self, folder, lab):
        super().__init__(folder)
        self.environ |= lab.environ

    def copy(self, folder, to="."):
        """Copies a folder of the checkout into the project."""
        shutil.copytree(ROOT / folder, self.code / to, dirs_exist_ok=True)

    def sh(self, text, typed=""):
        """Returns both streams of shell lines, which must all succeed."""
        done = self._run(["sh", "-ec", text], typed)
        return done.stdout + done.stderr

    def each_line(self, block):
        return [self.sh(line) for line in block.splitlines()]

    def python(self, *parts):
        """Runs the parts as one script, and returns what it printed."""
        script = self.write("script.py", "\n".join(map(textwrap.dedent, parts)))
        done = self._run([sys.executable, script.name])
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout

    def value(self, *parts, of):
        """What the expression `of` gives at the end of such a script."""
        printed = self.python(*parts, f"import json; print(json.dumps({of}))")
        return json.loads(printed.splitlines()[-1])

    def trials(self):
        """Those of the only run."""
        [run] = runs_in(self.home)
        return rt.load(run).trials

    def _run(self, argv, typed=""):
        done = subprocess.run(
            argv,
            cwd=self.code,
            env=self.environ,
            input=typed,
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=150,
        )
        assert done.returncode == 0, f"{argv[-1]}\n{typed}\n{done.stdout}{done.stderr}"
        return done


def runs_in(home):
    return [path.parent for path in home.glob(f".remotetrial/runs/*/{JOURNAL}")]


def need_package(name):
    need(name, importlib.util.find_spec(name), f"install {name}")


def need_ssh():
    need("sshd", shutil.which("ssh"), "install openssh-client")
