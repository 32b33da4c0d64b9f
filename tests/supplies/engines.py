"""Real container engines for an ordinary user, with an image made of this machine's files."""

import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from uv import find_uv_bin

from tests.support.needs import need
from tests.support.sshd import sshd
from tests.support.users import SYSTEM_PATH, real_user
from tests.support.waiting import until

BAKED = {"NVIDIA_VISIBLE_DEVICES": "all", "BAKED": "in", "PATH": "/usr/bin:/bin"}
_SEARCHED = f"{os.environ['PATH']}:/usr/sbin"


def make_root(root):
    """BusyBox, bash and the system's Python."""
    need("containers", shutil.which("busybox"), "install busybox-static")
    python = Path("/usr/bin/python3").resolve()
    for name in ("bin", "etc", "tmp", "proc", "sys", "dev", "usr/bin", "var/tmp", "root"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy(shutil.which("busybox"), root / "bin")
    for name in subprocess.check_output(["busybox", "--list"], text=True).split():
        if name != "busybox":
            (root / "bin" / name).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    (root / "usr/bin/python3").symlink_to(python.name)
    library = f"/usr/lib/{python.name}"
    shutil.copytree(library, root / library[1:], ignore=shutil.ignore_patterns("test", "config-*"))
    programs = [str(python), "/usr/bin/bash", *glob.glob(f"{library}/lib-dynload/*.so")]
    said = subprocess.run(["ldd", *programs, find_uv_bin()], capture_output=True, text=True)
    for path in {*programs[:2], *re.findall(r"(/\S+) \(0x", said.stdout)}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "only-in-the-image").touch()
    (root / ".singularity.d/env").mkdir(parents=True)
    lines = (f"export {name}={value}\n" for name, value in BAKED.items())
    (root / ".singularity.d/env/90-environment.sh").write_text("".join(lines))
    subprocess.run(["tar", "-cf", root.with_suffix(".tar"), "-C", root, "."], check=True)
    return root


class Rig:
    """An sshd with two simulated GPUs, whose `user` can run `image` with `engine`."""

    def __init__(self, engine, root, stack):
        program = shutil.which("dockerd" if engine == "docker" else engine, path=_SEARCHED)
        need(engine, program, f"install {engine}")
        self.engine, self.image = engine, "localhost/t:1"
        self.user = user = stack.enter_context(real_user())
        self.env = {"XDG_RUNTIME_DIR": str(user.write("run/.keep", "").parent)}
        getattr(self, f"_start_{engine}")(root, stack)
        self.server = stack.enter_context(sshd(user=user, gpus=2, env=self.env))
        folder = os.path.dirname(shutil.which(engine, path=_SEARCHED))
        self.machine = self.server.machine(container=engine, path=folder)
        self.gpus = dict(enumerate(self._uuids()))

    def _uuids(self):
        [smi] = (self.server.folder / "gpus").rglob("nvidia-smi")
        words = [smi, "--query-gpu=uuid", "--format=csv,noheader"]
        return re.findall(r"GPU-[\w-]+", subprocess.check_output(words, text=True))

    def call(self, *words):
        program = Path(shutil.which(self.engine, path=_SEARCHED))
        env = {
            "PATH": f"{SYSTEM_PATH}:/usr/sbin:{program.parent}",
            "HOME": str(self.user.home),
            **self.env,
        }
        as_user = {"user": self.user.uid, "group": self.user.gid, "extra_groups": [], "cwd": "/"}
        argv = [program, *words]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, **as_user)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self):
        return [] if self.engine == "apptainer" else self.call("ps", "-aq").split()

    def _import(self, root):
        changes = (word for name, value in BAKED.items() for word in ("-c", f"ENV {name}={value}"))
        self.call("import", *changes, root.with_suffix(".tar"), self.image)

    def _start_docker(self, root, stack):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        # NVIDIA's hook is the outside edge here. With it on the PATH, Docker takes `--gpus`.
        (hook := folder / "nvidia-container-runtime-hook").write_text("#!/bin/sh\ncat >/dev/null\n")
        hook.chmod(0o755)
        self.env["DOCKER_HOST"] = f"unix://{folder}/sock"
        words = [
            f"--data-root={folder}/data",
            f"--exec-root={folder}/run",
            f"--pidfile={folder}/pid",
        ]
        words += ["-H", self.env["DOCKER_HOST"], "--bridge=none", "--iptables=false"]
        words += ["--ip-forward=false", "--ip-masq=false", f"--group={self.user.gid}"]
        log = stack.enter_context((folder / "log").open("w"))
        env = {"PATH": f"{folder}:{_SEARCHED}"}
        apart = ["unshare", "--mount", "--propagation=slave", "dockerd"]  # its mounts end with it
        daemon = stack.enter_context(subprocess.Popen([*apart, *words], env=env, stderr=log))
        stack.callback(daemon.terminate)
        until(lambda: "API listen on" in (folder / "log").read_text() or daemon.poll())
        assert daemon.poll() is None, (folder / "log").read_text()
        self._import(root)

    def _start_podman(self, root, stack):
        first = 10**9 + self.user.uid * 10**4
        spans = f"{first}-{first + 9999}"
        subprocess.run(["/usr/sbin/usermod", "-v", spans, "-w", spans, self.user.name], check=True)
        settings = (
            '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
        )
        self.user.write(".config/containers/containers.conf", settings)
        # Each device only sets a variable, where NVIDIA's would add device files.
        edits = {name: {"env": [f"DEVICE_{name}=given"]} for name in ("0", "1", "all")}
        devices = [{"name": name, "containerEdits": each} for name, each in edits.items()]
        (folder := Path("/var/run/cdi")).mkdir(exist_ok=True)
        need(self.engine, not any(folder.iterdir()), "run where no real CDI devices are declared")
        spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}
        (path := folder / "remotetrial-test.json").write_text(json.dumps(spec))
        stack.callback(path.unlink)
        self._import(root)

    def _start_apptainer(self, root, _):
        self.image = str(self.user.home / "t.sif")
        self.env["APPTAINER_UNSQUASH"] = "1"  # an ordinary user may lack /dev/fuse
        quick = "-noI -noD -noF -noX -processors 1"
        self.call("build", "--mksquashfs-args", quick, self.image, root)


@contextlib.contextmanager
def rig(engine):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o755)
        yield Rig(engine, make_root(folder / "root"), stack)
