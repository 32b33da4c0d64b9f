"""The words with which each engine starts a container.

A container shares the machine's processes, network and shared memory, runs as its user, and sees
each folder under the machine's own path. So it changes a trial's files and little else: keepers
find and signal its processes as they do any others, and the probe sees the same process ids.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Image

ENGINES = "docker", "podman", "apptainer"
LABEL = "remotetrial.signal"


def command(
    image: Image, script: str, label: str, gpus: Sequence[str], folders: Sequence[str]
) -> list[str]:
    """Runs the file `script` with the image's `sh`. `gpus` are indices, UUIDs, or just `all`."""
    engine, mounts = image["engine"], _outermost([*image["mounts"], *folders])
    if engine == "apptainer":
        words = [image["program"], "--silent", "exec", "--cleanenv", "--no-home", "--pwd", "/"]
        words += ["--nv"] * bool(gpus) + [f"--bind={each}" for each in mounts]
        return [*words, image["id"], "/bin/sh", script]
    words = [image["program"], "run", "--rm", "--pull=never", "--sig-proxy=false"]
    words += ["--pid=host", "--network=host", "--security-opt=label=disable"]
    words += [f"--label={LABEL}={label}", "--log-driver=none", "--entrypoint=/bin/sh"]
    words += [*image["user"], *(f"--volume={each}:{each}" for each in mounts)]
    # Where NVIDIA's runtime is the default, it would obey the `all` that images bake in.
    words.append(f"--env=NVIDIA_VISIBLE_DEVICES={','.join(gpus) or 'void'}")
    # Podman's `--ipc=host` fails on a machine that has no /dev/mqueue.
    words.append("--volume=/dev/shm:/dev/shm" if engine == "podman" else "--ipc=host")
    if engine == "podman":
        words += [f"--device=nvidia.com/gpu={each}" for each in gpus]
    elif gpus:  # the double quotes keep the commas inside the value
        words.append("--gpus=all" if gpus == ["all"] else f'--gpus="device={",".join(gpus)}"')
    return [*words, image["id"], script]


def client_variables(image: Image) -> dict[str, str]:
    """An engine's helper programs may lie beside it."""
    path = os.environ.get("PATH", os.defpath)
    return {**os.environ, "PATH": f"{path}:{os.path.dirname(image['program'])}"}


def write_script(
    path: str, argv: Sequence[str], variables: Mapping[str, str], cwd: str, first: str = ""
) -> None:
    """A script that removes itself, so that variables reach no command line and no `inspect`."""
    names = filter(re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch, variables)
    lines = ['rm -f "$0"', first, f"cd {shlex.quote(cwd)} || exit 125"]
    lines += [f"command export {name}={shlex.quote(variables[name])} 2>/dev/null" for name in names]
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(os.fsencode("\n".join([*lines, f"exec {shlex.join(argv)}\n"])))


def remove(program: str, label: str) -> None:
    """Removes the containers with that label. Their engine may have been cut off as it made one."""
    import contextlib
    import subprocess

    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        find = [program, "ps", "--all", "--quiet", f"--filter=label={LABEL}={label}"]
        if found := subprocess.run(find, capture_output=True, timeout=20).stdout.split():
            subprocess.run([program, "rm", "--force", *found], capture_output=True, timeout=30)


def _outermost(paths: list[str]) -> list[str]:
    """An engine refuses a path that is mounted twice. The image's own system stays in sight."""
    kept: list[str] = []
    for path in sorted(set(filter(os.path.exists, paths)), key=len):
        is_system = re.fullmatch(
            r"/|/usr(/local)?|(/usr(/local)?)?/(s?bin|lib\d*|etc|dev|proc)(/.*)?", path
        )
        if not (is_system or any(path.startswith(each + "/") for each in kept)):
            kept.append(path)
    return kept
