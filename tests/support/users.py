"""Real throw-away accounts, for tests that run as root."""

import contextlib
import fcntl
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import need
from tests.support.waiting import until

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
"""A PATH for other users, who may be unable to read the interpreter that runs the tests."""


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    home: Path

    def write(self, name, text):
        """Writes a file of this user's under the home folder."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for part in [Path(name), *Path(name).parents]:
            os.chown(self.home / part, self.uid, self.gid)
        return path

    def pids(self):
        """The user's live processes."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                status = (folder / "status").read_text()
                if f"\nUid:\t{self.uid}\t" in status and "\nState:\tZ" not in status:
                    found.append(int(folder.name))
        return found


@contextlib.contextmanager
def real_user(shell="/bin/bash", password=None):
    """Makes an account with an empty home. Afterwards it is removed, with its processes."""
    tool = shutil.which("useradd", path="/usr/sbin:/sbin")
    need("users", os.geteuid() == 0 and tool, "run as root, on a machine with useradd")
    name = "rt" + secrets.token_hex(4)
    # A number used before could own what an earlier test left in /tmp.
    uid = 40000 + secrets.randbelow(20000)
    with tempfile.TemporaryDirectory(prefix="rt-home-", dir="/tmp") as home:
        with _accounts():
            taken = {entry.pw_uid for entry in pwd.getpwall()}
            while uid in taken:
                uid += 1
            # `*` is no password at all, where useradd's `!` would make sshd refuse keys too.
            _run(tool, "-MNl", "-u", str(uid), "-d", home, "-s", shell, "-p", "*", name)
        user = User(name, uid, pwd.getpwnam(name).pw_gid, Path(home))
        try:
            os.chown(home, user.uid, user.gid)
            if password:
                with _accounts():
                    _run("/usr/sbin/chpasswd", "-c", "SHA512", input=f"{name}:{password}\n")
            yield user
        finally:
            until(lambda: not _kill(user.pids()))
            with _accounts():
                _run("/usr/sbin/userdel", "--force", name)
            shutil.rmtree(f"/tmp/remotetrial-{uid}", ignore_errors=True)


def _kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return pids


def _run(*argv, input=None):
    done = subprocess.run(argv, input=input, text=True, capture_output=True)
    assert done.returncode == 0, f"{argv[0]}: {done.stderr}"


@contextlib.contextmanager
def _accounts():
    """useradd gives up when another holds its lock, so parallel tests take turns."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
