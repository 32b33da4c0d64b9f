"""Gets wheels onto this computer, for machines that cannot fetch or see them."""

from __future__ import annotations

import hashlib
import platform as this
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from ..errors import ConfigError
from ..record.meta import Pin
from .platforms import Platform, portable_triple
from .programs import ProgramError, pip, uv
from .trees import cache_home


def is_local(pin: Pin) -> bool:
    return pin["url"].startswith("file:")


async def local(name: str, version: str, path: Path, platform: Platform) -> Pin:
    """For a wheel on this computer, or for sources here, which become one."""
    if path.suffix != ".whl":
        path = await _make(name, platform, "wheel", str(path))
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Pin(name=name, version=version, url=path.as_uri(), sha256=digest)


async def fetch(pin: Pin, platform: Platform) -> Path:
    url = pin["url"]
    if is_local(pin):
        return Path(url2pathname(urlsplit(url).path))
    note = cache_home() / "wheels" / hashlib.sha256(f"{url} {pin['sha256']}".encode()).hexdigest()
    if not (found := next(note.glob("*.whl"), None)):
        words = ["wheel"]
        if urlsplit(url).path.endswith(".whl"):
            words = ["download", "--only-binary=:all:", f"--python-version={platform.python}"]
            words += (f"--platform={each}" for each in platform.wheel_platforms())
        url += f"#sha256={pin['sha256']}" * bool(pin["sha256"] and "#" not in url)
        found = await _make(pin["name"], platform, *words, url, folder=note)
    return _fitting(pin["name"], found, platform)


async def _make(name: str, platform: Platform, *words: str, folder: Path | None = None) -> Path:
    (home := cache_home() / "wheels").mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as draft:
        await pip(*words, "--no-deps", cwd=Path(draft))
        if (made := next(Path(draft).glob("*.whl"), None)) is None:
            raise ProgramError(
                f"pip gave no wheel for {name}. Its `wheel-dir` or `dest` may be set."
            )
        if folder is None:
            # Its sources may change, and a `resume` needs this very wheel. So `gc` leaves it.
            folder = home.with_name("built") / hashlib.sha256(made.read_bytes()).hexdigest()
        folder.mkdir(parents=True, exist_ok=True)
        return _fitting(name, made.replace(folder / made.name), platform)


def _fitting(name: str, wheel: Path, platform: Platform) -> Path:
    if parse_wheel_filename(wheel.name)[3].isdisjoint(platform.tags()):
        raise ProgramError(
            f"{name} has no wheel for {platform.key}, and this computer builds {wheel.name}. Build "
            "one on such a machine, and name its folder with `--find-links`."
        )
    return wheel


async def uv_for(system: str, cpu: str, *, portable: bool) -> Path:
    """Our own where it fits. Otherwise the same version, from the package index."""
    if (system, cpu) == (sys.platform, this.machine()) and not portable:
        return Path(find_uv_bin())
    triple, version = portable_triple(system, cpu), metadata.version("uv")
    program = cache_home() / f"uv-{version}-{triple}"
    if not program.exists():
        program.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as draft:
            words = "pip", "install", "--python", sys.executable, "--python-platform", triple
            try:
                await uv(*words, "--target", draft, f"uv=={version}", cwd=Path(draft))
            except ProgramError as error:
                raise ConfigError(f"`requirements` needs uv for {triple}. {error}") from None
            next(Path(draft).glob("[bS]*/uv")).replace(program)  # in `bin`, or `Scripts`
    return program
