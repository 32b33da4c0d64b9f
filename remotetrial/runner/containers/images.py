"""Picks a machine's container engine, pulls an image once, and finds out what is in it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from .. import shell
from ..children import Failure
from ..environment import kept
from ..gpu.processes import user_name
from ..layout import Layout, make_private, on_machine, search_path
from . import engines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import GetImage, Image

_PATIENCE = 60
_LOOK = 'printf "%s\\0" "$(command -v bash || echo /bin/sh)"; env -0'


def get(layout: Layout, home: str, sockets: str, request: GetImage) -> Image:
    """With the first engine that can run it. A pull's output goes to the request's log."""
    name, reasons = request["name"], []
    is_file = name.startswith(("/", "~", "$")) or name.endswith(".sif")
    wanted = [request["engine"]] if request["engine"] else engines.ENGINES[2 * is_file :]
    path = {"PATH": search_path(request["path"], home, os.environ.get("PATH", os.defpath))}
    for engine in wanted:
        if (program := shell.which(engine, path)) is None:
            reasons.append(f"{engine}: it is not on the PATH. Name its folder as `path`.")
            continue
        image: Image = {
            "engine": engine,
            "program": program,
            "id": on_machine(name, home) if is_file else name,
            "digest": "",
            "user": [],
            "mounts": [layout.kept, layout.work_dir, sockets, *[home] * (home != "/root")],
            "scratch": sockets,
            "shell": "/bin/sh",
            "variables": {},
        }
        try:
            key = hashlib.sha256(f"{engine} {name}".encode()).hexdigest()
            with kept.turn(stored := kept.use(layout, "images", key)):
                make_private(layout.attempts)
                log = layout.attempt(f"setup-{request['log']}") + ".stdout"
                (_get_file if engine == "apptainer" else _get_layers)(image, stored, log)
            _look_inside(
                image, home, bool(request["wants_gpus"] and shell.which("nvidia-smi", path))
            )
            return image
        except Failure as failure:
            reasons.append(f"{engine}: {failure}")
    raise Failure("\n  ".join([f"no container engine can run the `image` {name}.", *reasons]))


def _get_layers(image: Image, _: str, log: str) -> None:
    program, name = image["program"], re.sub("^docker://", "", image["id"])
    if "podman" in _ask(program, "--version").lower():  # it may pose as docker
        image["engine"] = "podman"
    uid, is_docker = os.getuid(), image["engine"] == "docker"
    # Under a rootless Docker, root inside is its user outside.
    if is_docker and "rootless" not in _ask(program, "info", "--format={{.SecurityOptions}}"):
        image["user"] = [
            f"--user={uid}:{os.getgid()}",
            *(f"--group-add={g}" for g in os.getgroups()),
        ]
    elif not is_docker:
        image["user"] = [f"--user={uid}:{os.getgid()}", *["--userns=keep-id"] * bool(uid)]
    inspect = program, "image", "inspect", "--format={{.Id}} {{range .RepoDigests}}{{.}} {{end}}"
    try:
        found = _ask(*inspect, name).split()
    except Failure:
        _pull(image, log, name)
        found = _ask(*inspect, name).split()
    image["id"] = found[0]
    image["digest"] = found[1] if found[1:] else "sha256:" + found[0].rpartition(":")[2]


def _get_file(image: Image, stored: str, log: str) -> None:
    if not image["id"].startswith("/"):
        source = image["id"] if "://" in image["id"] else f"docker://{image['id']}"
        image["id"] = f"{stored}.sif"
        if not os.path.exists(image["id"]):
            _pull(image, log, draft := f"{stored}.{os.urandom(4).hex()}", source)
            os.rename(draft, image["id"])
    if not os.path.exists(image["id"]):
        raise Failure(f"{image['id']} is not on this machine.")
    if os.path.isfile(image["id"]):  # a folder has no digest
        about = os.stat(image["id"])
        note = f"{stored}.{about.st_size}-{about.st_mtime_ns}"
        if not os.path.lexists(note):
            from ..moving import digest_of

            with contextlib.suppress(FileExistsError):
                os.symlink(f"sha256:{digest_of(image['id'])}", note)
        image["digest"] = os.readlink(note)


def _look_inside(image: Image, home: str, with_gpus: bool) -> None:
    ran = run(image, ["/bin/sh", "-c", _LOOK], {}, "/")
    if with_gpus and not ran.returncode:  # apart, since the GPUs bring variables of their own
        tried = run(image, ["true"], {}, "/", ["all"])
        ran = tried if tried.returncode else ran
    if ran.returncode:
        raise Failure(_last_words(ran.stderr))
    image["shell"], *entries = os.fsdecode(ran.stdout).split("\0")
    variables = dict(entry.partition("=")[::2] for entry in entries if entry)
    for name in ("_", "PWD", "OLDPWD", "SHLVL", "NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        variables.pop(name, None)
    variables.update({name: text for name, text in os.environ.items() if name.startswith("SLURM")})
    user = user_name(os.getuid())  # the image does not know that user
    image["variables"] = {**variables, "HOME": home, "USER": user, "LOGNAME": user}


def run(
    image: Image,
    argv: Sequence[str],
    variables: Mapping[str, str],
    cwd: str,
    gpus: Sequence[str] = (),
) -> subprocess.CompletedProcess[bytes]:
    """Runs a program in a container of its own, and waits for it."""
    script = f"{image['scratch']}/{(label := os.urandom(8).hex())}.sh"
    engines.write_script(script, argv, variables, cwd)
    try:
        words = engines.command(image, script, label, gpus, [cwd])
        return subprocess.run(
            words,
            cwd="/",
            env=engines.client_variables(image),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    finally:
        with contextlib.suppress(OSError):
            os.unlink(script)


def _ask(*argv: str) -> str:
    try:
        ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        raise Failure(f"it did not answer in {_PATIENCE} s.") from None
    if ran.returncode:
        raise Failure(_last_words(ran.stderr))
    return ran.stdout.decode(errors="replace")


def _pull(image: Image, log: str, *words: str) -> None:
    argv, env = [image["program"], "pull", *words], engines.client_variables(image)
    with open(log, "w+b") as file:
        if subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        ).returncode:
            file.seek(0)
            raise Failure(_last_words(file.read()))


def _last_words(said: bytes) -> str:
    lines = filter(None, said.decode(errors="replace").splitlines())
    return "\n    ".join(list(lines)[-5:]) or "it failed, and said nothing."
