"""A real Windows Python under Wine, with this checkout installed in a virtual environment."""

import contextlib
import os
import shutil
import subprocess
import sys
import tomllib
import zipapp

from tests.support.needs import ROOT, need

# Wine 8 lacks this library, which cryptography and bcrypt need for their random bytes.
_RANDOM_BYTES = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
_TAKE_PROFILE = (
    "import os; home = os.environ.pop('REMOTETRIAL_TEST_PROFILE', None); "
    "home and os.environ.update(USERPROFILE=home, TMP=home, TEMP=home)"
)
_EXTRA = ("cmaes", "joblib", "scipy")


def windows_path(path):
    """Wine's drive Z: is the root folder."""
    return "Z:" + os.fspath(path).replace("/", "\\")


class Wine:
    """`folder` keeps the installation, about 2 GB, from one test run to the next."""

    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "venv/Scripts/python.exe"
        self.command = folder / "venv/Scripts/remotetrial.exe"
        self.ssh_folder = folder / "ssh"
        """It holds a stand-in for ssh.exe, and is not on PATH."""
        self.environ = {
            **os.environ,
            "LC_ALL": "C.UTF-8",  # for Linux's names of files. Python's code page stays 1252.
            "WINEPREFIX": str(folder / "prefix"),
            "WINEARCH": "win64",
            "WINEDEBUG": "-all",
            # No dialogue about Mono or a crash, and the C library that numpy needs.
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",
        }
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONIOENCODING", "PYTHONUTF8", "SSH_AUTH_SOCK"):
            self.environ.pop(name, None)

    def argv(self, program, *words):
        return ["wine", windows_path(program), *map(str, words)]

    def variables(self, home):
        """With `home` as the profile and the temporary folder. Wine itself would set both."""
        return {**self.environ, "REMOTETRIAL_TEST_PROFILE": windows_path(home)}

    def _quietly(self, *argv):
        """Wine's services would keep a pipe open for good."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(argv, env=self.environ, check=True, timeout=300, **streams)

    def _call(self, *argv, **variables):
        env = {**self.environ, **variables}
        done = subprocess.run(argv, env=env, input="", capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr

    @contextlib.contextmanager
    def running(self):
        for program in ("wine", "micromamba", "uv", "ld"):
            need("wine", shutil.which(program), "install wine, wine64, binutils, micromamba and uv")
        if not (self.folder / "prefix/system.reg").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._quietly("wine", "wineboot", "-i")
            self._quietly("wine", "winecfg", "-v", "win10")
            self._quietly("wineserver", "-w")
        self._quietly("wineserver", "-p")
        try:
            self._quietly("wine", "wineboot")
            self._install()
            yield self
        finally:
            self._quietly("wineserver", "-k")  # only the programs of this folder
            self._quietly("wineserver", "-w")

    def _install(self):
        base, venv = self.folder / "python", self.folder / "venv"
        if not self.python.exists():
            create = ["micromamba", "create", "-qy", "-p", base, "--platform", "win-64"]
            self._call(*create, "-c", "conda-forge", "python=3.11", CONDA_OVERRIDE_WIN="10")
            (base / "random.def").write_text(_RANDOM_BYTES)
            link = ["ld", "-m", "i386pep", "--dll", "-shared", "-e", "0", base / "random.def"]
            self._call(*link, "-o", base / "bcryptprimitives.dll")
            shutil.rmtree(base / "lib")  # micromamba's own, which Windows would take for `Lib`
            making = "-m", "venv", "--without-pip", windows_path(venv)
            self._call(*self.argv(base / "python.exe", *making))
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        wanted = *project["dependencies"], *project["optional-dependencies"]["test"], *_EXTRA
        packages = venv / "Lib/site-packages"
        install = ["uv", "pip", "install", "-q", "--python", sys.executable, "--target", packages]
        system = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11"]
        self._call(*install, *system, "--only-binary", ":all:", *wanted, "distlib")
        (packages / "checkout.pth").write_text(f"{windows_path(ROOT)}\n{_TAKE_PROFILE}\n")
        self._program(self.command, project["scripts"]["remotetrial"])
        self._program(self.ssh_folder / "ssh.exe", "tests.windows.ssh_exe:main")

    def _program(self, path, entry):
        """As pip makes one: its launcher, a line that names Python, and a zipped script."""
        source = self.folder / "script"
        for folder in (source, path.parent):
            folder.mkdir(exist_ok=True)
        module, function = entry.split(":")
        (source / "__main__.py").write_text(
            f"import sys\nfrom {module} import {function}\nsys.exit({function}())\n"
        )
        zipapp.create_archive(source, archive := self.folder / "script.zip")
        launcher = (self.folder / "venv/Lib/site-packages/distlib/t64.exe").read_bytes()
        line = f'#!"{windows_path(self.python)}"\n'.encode()
        path.write_bytes(launcher + line + archive.read_bytes())
