"""Machines that can be cut off, crashed and rebooted, and ways to look at a run from outside."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from remotetrial.errors import Error
from remotetrial.record import Reader, RunFolder
from tests.support.needs import ROOT, need
from tests.support.relay import Relay
from tests.support.sshd import sshd
from tests.support.sweeps import processes_with
from tests.support.waiting import until

_INSIDE = "REMOTETRIAL_TEST_NAMESPACE"


class Box:
    """An OpenSSH server behind a relay. Its processes are known by their HOME."""

    def __init__(self, gpus=1, env=None, delay=0.0, **keys):
        need("proc", Path("/proc/self/environ").exists(), "run on Linux")
        with contextlib.ExitStack() as stack:
            self.server = stack.enter_context(sshd(gpus=gpus, env=env))
            self.home = str(self.server.home)
            stack.callback(kill_all, self.processes)
            self.relay = stack.enter_context(Relay(self.server.port, delay))
            self.close = stack.pop_all().close
        self.machine = self.relay.before(self.server.machine(**keys))
        self.name = self.machine.name
        self.work_dir = Path(self.machine.work_dir)

    def processes(self):
        return processes_with(f"HOME={self.home}\0")

    def runner(self):
        """The runner, while a dispatcher is attached: it shares a pipe with that link's `cat`."""
        pids = self.processes()
        links = {_link(pid, "fd/1") for pid in pids if _link(pid, "exe").endswith("/cat")} - {""}
        for pid in pids:
            with contextlib.suppress(OSError):
                fds = (fd for fd in os.listdir(f"/proc/{pid}/fd") if int(fd) > 2)
                if os.getsid(pid) == pid and links & {_link(pid, f"fd/{fd}") for fd in fds}:
                    return pid
        return None

    def clean_tmp(self):
        for folder in (self.server.folder / "tmp").glob("remotetrial-*"):
            remove(folder)

    def unplug(self):
        self.relay.refuse()
        self.relay.cut()

    def plug(self):
        self.relay.accept()

    def crash(self):
        """All its processes die at once. Its disk stays, and it is off the network until `plug`."""
        self.relay.refuse()
        kill_all(self.processes)
        self.relay.cut()


class SmallDisk:
    """A 40 MB disk, which can be filled and freed. Only a test that `ran_apart` may mount one."""

    def __init__(self, path):
        self.path = path

    def mount(self):
        self.path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "x", self.path], check=True)
        return self.path

    def fill(self):
        with contextlib.suppress(OSError), (self.path / "filler").open("wb", 0) as file:
            while True:
                file.write(bytes(4096))

    def free(self):
        (self.path / "filler").unlink()


@contextlib.contextmanager
def mounted_again(folder, path):
    """Shows `folder` at `path` as another host would see it, with locks and caches of its own.

    It yields the file system's process. While that is stopped, the disk hangs.
    """
    need("fuse", shutil.which("bindfs") and os.access("/dev/fuse", os.W_OK), "install bindfs")
    path.mkdir()
    with subprocess.Popen(["bindfs", "-f", "--no-allow-other", folder, path]) as server:
        try:
            until(path.is_mount)
            yield server
        finally:
            server.kill()
            subprocess.run(["umount", "--lazy", path], check=False)


def remove(folder):
    """All at once, as seen by those who use it."""
    with contextlib.suppress(FileNotFoundError):
        gone = folder.rename(folder.with_name(f"gone-{os.urandom(4).hex()}"))
        shutil.rmtree(gone, ignore_errors=True)


def _link(pid, name):
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def kill_all(find):
    def none_left():
        pids = find()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        return not pids

    until(none_left)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def results(project):
    """The journal's trials so far, without the cost of starting the command."""
    try:
        with Reader(RunFolder(project.run_dir)) as reader:
            return list(reader.results())
    except Error:
        return []


def states(project):
    return [result.state for result in results(project)]


def started(project, count):
    """Waits for that many starts by the trials' own record, and returns them."""
    until(lambda: len(project.clock("start")) >= count)
    return project.clock("start")


def ends(process, status=0):
    assert process.wait(120) == status, process.said()
    assert "Traceback" not in process.said()
    return process.said()


def kill(process):
    process.kill()
    process.wait()


@functools.cache
def _unshare():
    user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    argv = ["unshare", *user, "--pid", "--kill-child", "--mount-proc"]
    with contextlib.suppress(OSError):
        if subprocess.run([*argv, "true"], capture_output=True).returncode == 0:
            return argv
    return None


def is_apart():
    return _INSIDE in os.environ


def ran_apart(request, *, required=False):
    """Runs this test again with processes and mounts of its own, and says whether it did.

    Start a test with `if ran_apart(request): return`.
    """
    if is_apart():
        return False
    if required:
        need("namespaces", _unshare(), "allow user namespaces, or run as root")
    if not _unshare():
        return False
    pytest = [sys.executable, "-m", "pytest", "-qsm", "", "-pno:cacheprovider", request.node.nodeid]
    done = subprocess.run(
        [*_unshare(), "sh", "-c", '"$@"; exit $?', "init", *pytest],  # the shell reaps orphans
        cwd=ROOT,
        env={**os.environ, _INSIDE: "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    need("sshd", "1 passed" in done.stdout, done.stdout)
    return True


def hook(project, source):
    """Runs `source` at the start of each later command, and of nothing on the machines."""
    folder = project.home / "hook"
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(textwrap.dedent(source))
    inherited = os.environ.get("PYTHONPATH")
    project.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), inherited]))


def says(process, text):
    until(lambda: text in process.said() or process.poll() is not None)
    assert text in process.said()


def grid(count):
    return {"x": list(range(count))}
