"""Finds a Python and builds virtual environments, with the uv that the dispatcher has sent."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Sequence

from .. import files
from ..children import Failure
from ..layout import Layout, remove_tree, search_path
from . import kept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import BuildVenv, Built, FindPython, FoundPython, Tools

# Without it, `pip install` would reach another Python, and seem to work.
_NO_PIP = "#!/bin/sh\necho 'This environment has no pip. Add to `requirements`.' >&2; exit 1\n"
_ABOUT = (
    "import json, os, platform, sys; print(json.dumps([os.path.realpath(sys.executable), "
    "platform.python_version(), platform.libc_ver()[1], platform.mac_ver()[0]]))"
)


class Uv:
    def __init__(self, layout: Layout, home: str, tools: Tools) -> None:
        self._layout = layout
        self._image = tools["image"]
        self._program = f"{layout.kept}/data/{tools['uv']}/uv"
        base = self._image["variables"] if self._image else os.environ
        self._variables = {
            # A machine with no way out must say so quickly, since the wheels can come from us.
            "UV_HTTP_RETRIES": "1",
            "UV_HTTP_CONNECT_TIMEOUT": "5",
            "UV_CACHE_DIR": f"{layout.kept}/uv/cache",
            "UV_PYTHON_INSTALL_DIR": f"{layout.kept}/uv/python",
            **base,
            **tools["env"],
            "PATH": search_path(tools["path"], home, base.get("PATH", os.defpath)),
            "NO_COLOR": "1",
        }

    def find(self, request: FindPython) -> FoundPython:
        """The trials' own `python3` if that will do, else any other, else one that uv fetches."""
        find = ["python", "find", "--no-project", "--system", request["wanted"]]
        try:
            python = self._uv(*find, "--python-preference", "system")
        except FileNotFoundError:  # its loader is missing
            raise Failure("uv does not run there", "foreign") from None
        except Failure as failure:
            if failure.code != "setup":
                raise
            self._uv("python", "install", "--no-bin", request["wanted"])
            python = self._uv(*find)
        path, version, glibc, macos = json.loads(self._run([python, "-Ic", _ABOUT]))
        return {"path": path, "version": version, "glibc": glibc, "macos": macos}

    def build(self, request: BuildVenv) -> Built:
        """It is built under a name of its own, and a link to that appears once it is whole."""
        link = kept.use(self._layout, "venvs", request["key"])
        if not _is_whole(link) and request["lines"] is not None:
            with kept.turn(link):
                if not _is_whole(link):
                    self._build(link, request["python"], request["lines"])
        return {"path": os.path.realpath(link) if _is_whole(link) else None}

    def _build(self, link: str, python: str, lines: Sequence[str]) -> None:
        folder = f"{link}-{os.urandom(4).hex()}"
        is_damaged = os.path.lexists(link)  # and so may uv's cache be
        try:
            self._uv("venv", "--no-project", "--python", python, folder)
            with open(listed := f"{folder}/requirements.txt", "w") as file:
                file.writelines(f"{line}\n" for line in lines)
            install = "pip", "install", "--python", folder, "--no-deps", "--compile-bytecode"
            self._uv(*install, "-r", listed, *["--no-cache"] * is_damaged)
            for name in ("pip", "pip3"):
                if not os.path.lexists(path := f"{folder}/bin/{name}"):
                    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "w") as file:
                        file.write(_NO_PIP)
            with open(f"{folder}/.files", "w") as file:
                file.write(str(_count(folder)))
            if is_damaged and not _is_whole(link):
                os.unlink(link)
            with contextlib.suppress(FileExistsError):
                os.symlink(os.path.basename(folder), link)
        finally:
            if os.path.realpath(link) != os.path.realpath(folder):
                remove_tree(folder)

    def _uv(self, *words: str) -> str:
        if not os.path.exists(self._program):
            raise Failure(f"its files in {self._layout.kept} were removed", "missing")
        return self._run([self._program, *words])

    def _run(self, argv: list[str]) -> str:
        if self._image:
            from ..containers import images

            ran = images.run(self._image, argv, self._variables, self._layout.kept)
        else:
            ran = subprocess.run(
                argv,
                cwd=self._layout.kept,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        if ran.returncode:
            said = ran.stderr.decode(errors="replace").strip().splitlines()[-15:]
            raise Failure(
                "\n  ".join(["uv says:", *said]), "foreign" if ran.returncode == 127 else "setup"
            )
        return os.fsdecode(ran.stdout).strip()


def _count(folder: str) -> int:
    return sum(1 for _ in files.entries(folder, skip="__pycache__"))


def _is_whole(link: str) -> bool:
    """Cleaners of scratch disks remove single files."""
    try:
        built = int(files.read(f"{link}/.files", 0))
    except (OSError, ValueError):
        return False
    return os.path.lexists(f"{link}/bin/python") and _count(link) >= built
