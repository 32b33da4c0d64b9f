"""Real SSH servers on loopback: OpenSSH and Dropbear."""

import contextlib
import functools
import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from remotetrial.model.machine import Machine
from remotetrial.testing import simulated_hosts
from remotetrial.testing.gpus import SimulatedGpus
from remotetrial.transport.ssh.target import PINNED_SUFFIX
from tests.support.needs import need
from tests.support.users import SYSTEM_PATH
from tests.support.waiting import until

on_both_servers = pytest.mark.parametrize("server_kind", ["asyncssh", "sshd"])
"""Runs a test twice. Pass its `server_kind` argument to `hosts`."""


@contextlib.contextmanager
def hosts(server_kind, count=1, gpus=2, env=None):
    """Machines on either kind of server, laid out alike. See `gpus_of` and `home_of`."""
    with contextlib.ExitStack() as stack:
        if server_kind == "asyncssh":
            yield stack.enter_context(simulated_hosts(count, gpus, env=env))
        else:
            yield [stack.enter_context(sshd(gpus=gpus, env=env)).machine() for _ in range(count)]


def home_of(machine):
    return Path(machine.work_dir).with_name("home")


def gpus_of(machine):
    """The simulated GPUs of a machine from `hosts`, `simulated_hosts` or `sshd`."""
    folder = Path(machine.work_dir).with_name("gpus")
    states = sorted((folder / "gpus").iterdir(), key=lambda path: int(path.name))
    return SimulatedGpus(folder, len(states), [int(s.read_text().split()[1]) for s in states])


@dataclass
class Server:
    folder: Path
    address: str
    user: str
    home: Path
    port: int = 0
    pid: int = 0

    @property
    def key_file(self):
        """A key that the server accepts. With this one the SSH config applies as usual."""
        return self.folder / "id"

    @property
    def work_dir(self):
        return (self.folder / "work").as_posix()

    @property
    def host_key(self):
        return " ".join((self.folder / "host_key.pub").read_text().split()[:2])

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def authorize(self, line):
        with (self.folder / "authorized_keys").open("a") as file:
            file.write(line.strip() + "\n")

    def machine(self, **keys):
        """A machine that needs no SSH config, agent or known_hosts, on any port."""
        usual = {"host": self.address, "port": self.port, "user": self.user}
        files = {"key_file": str(self.folder / "pinned"), "work_dir": self.work_dir}
        return Machine(**{**usual, **files, **keys})

    def block(self, alias, **options):
        """A `Host` block for a file named by REMOTETRIAL_SSH_CONFIG. None leaves an option out."""
        usual = {
            "HostName": self.address,
            "Port": self.port,
            "User": self.user,
            "IdentityFile": self.key_file,
            "IdentityAgent": "none",
            "UserKnownHostsFile": self.folder / "known_hosts",
        }
        lines = [f"  {k} {v}\n" for k, v in (usual | options).items() if v is not None]
        return f"Host {alias}\n{''.join(lines)}"


def make_key(path, *options, passphrase=""):
    """Makes a key pair, Ed25519 unless `options` say otherwise, and returns its public line."""
    need("sshd", shutil.which("ssh-keygen"), "install openssh-client")
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", *options, "-N", passphrase]
    subprocess.run([*command, "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


@contextlib.contextmanager
def sshd(options=None, *, env=None, user=None, gpus=0, address="127.0.0.1"):
    """An OpenSSH server. `options` are sshd_config's, and `user` comes from `real_user`.

    Commands get their own HOME and TMPDIR, the caller's PATH behind `gpus` simulated GPUs, and
    `env`. Another user gets the system's PATH, and the real /tmp that such users share.
    """
    program = _find("sshd", "openssh-server")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
    with _server(user, address) as server:
        folder = server.folder
        make_key(folder / "host_key")
        path = SYSTEM_PATH if user else os.environ["PATH"]
        if gpus:
            path = f"{SimulatedGpus(folder / 'gpus', gpus).bin}:{path}"
        own = {} if user else {"HOME": server.home, "TMPDIR": folder / "tmp"}
        variables = {"PATH": path, **own, **(env or {})}
        settings = {
            "HostKey": folder / "host_key",
            "AuthorizedKeysFile": folder / "authorized_keys",
            "AllowUsers": server.user,
            "PidFile": "none",
            "UsePAM": "no",
            "StrictModes": "no",
            "PermitUserRC": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in variables.items()),
        }
        if _has_penalties(program):
            settings["PerSourcePenalties"] = "no"  # All tests come from one address.
        settings |= options or {}
        (folder / "config").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
        argv = [program, "-D", "-e", "-f", folder / "config", "-o"]
        with _running(server, lambda at: [*argv, f"ListenAddress={at}"], "Server listening"):
            yield server


@contextlib.contextmanager
def dropbear(user):
    """A Dropbear server. It reads keys only from a real home, so it needs a `real_user`."""
    program = _find("dropbear", "dropbear-bin")
    with _server(user, "127.0.0.1") as server:
        key = server.folder / "host_key"
        made = subprocess.run(
            ["dropbearkey", "-t", "ed25519", "-f", key], check=True, text=True, capture_output=True
        )
        public = next(line for line in made.stdout.splitlines() if line.startswith("ssh-"))
        Path(f"{key}.pub").write_text(public)
        user.write(".ssh/authorized_keys", (server.folder / "authorized_keys").read_text())
        argv = [program, "-F", "-E", "-s", "-r", key, "-P", server.folder / "pid", "-p"]
        with _running(server, lambda at: [*argv, at], "Not backgrounding"):
            yield server


def _find(name, package):
    program = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    need(name, program, f"install {package}")
    return program


@functools.cache
def _has_penalties(program):
    argv = [program, "-t", "-f", os.devnull, "-oPerSourcePenalties=no"]
    return "Bad configuration" not in subprocess.run(argv, text=True, capture_output=True).stderr


@contextlib.contextmanager
def _server(user, address):
    with tempfile.TemporaryDirectory(prefix="rt-", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        for part in ("home", "tmp", "work"):
            (folder / part).mkdir()
        if user:
            folder.chmod(0o755)
            os.chown(folder / "work", user.uid, user.gid)
            server = Server(folder, address, user.name, user.home)
        else:
            import pwd  # a Windows Python imports this module too

            shell = pwd.getpwuid(os.getuid()).pw_shell
            can_log_in = not shell.endswith(("nologin", "false"))
            need("sshd", can_log_in, "run as a user who has a login shell")
            server = Server(folder, address, getpass.getuser(), folder / "home")
        server.authorize(make_key(server.key_file))
        shutil.copy(server.key_file, folder / "pinned")
        yield server


@contextlib.contextmanager
def _running(server, argv_for, ready):
    (server.folder / f"pinned{PINNED_SUFFIX}").write_text(f"* {server.host_key}\n")
    for _ in range(5):  # Someone may take the free port first.
        family = socket.AF_INET6 if ":" in server.address else socket.AF_INET
        with socket.create_server((server.address, 0), family=family) as probe:
            server.port = probe.getsockname()[1]
        with (server.folder / "log").open("w") as log:
            process = subprocess.Popen(
                argv_for(f"[{server.address}]:{server.port}"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        server.pid = process.pid
        try:
            until(lambda process=process: ready in server.log or process.poll() is not None)
            if process.poll() is None:
                yield
                return
        finally:
            if process.poll() is None:
                for pid in _family_of(process.pid):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            process.wait()
    pytest.fail(f"the server did not start:\n{server.log}")


def _family_of(pid):
    """A process and its descendants. Each login is a session of its own, which a group misses."""
    family = [pid]
    for member in family:
        with contextlib.suppress(OSError):
            family += map(int, Path(f"/proc/{member}/task/{member}/children").read_text().split())
    return family
