"""Turns `requirements` into one exact file for each package, for one platform."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import attrs
from packaging import pylock

from ..errors import ConfigError
from ..record.meta import Pin, Resolution
from . import torch, wheels
from .platforms import Platform
from .programs import LOGIN, ProgramError, uv
from .trees import cache_home

_SCRIPT = re.compile(r"(?m)^# /// script\s*$\s(?P<table>(^#(| .*)$\s)+?)^# ///\s*$")


@attrs.frozen
class Requirements:
    given: Path | tuple[str, ...]
    code: Path | None

    @property
    def folder(self) -> Path:
        """Relative paths start here."""
        if isinstance(self.given, Path) and self.given.suffix == ".toml":
            return self.given.parent
        return self.code or (self.given.parent if isinstance(self.given, Path) else Path.cwd())

    @property
    def is_locked(self) -> bool:
        is_project = isinstance(self.given, Path) and self.given.name == "pyproject.toml"
        return is_project and (self.folder / "uv.lock").is_file()

    def content(self) -> bytes:
        if not isinstance(self.given, Path):
            return "\n".join(self.given).encode()
        try:
            return self.given.read_bytes()
        except OSError as error:
            raise ConfigError(f"`requirements`: {self.given}: {error.strerror}.") from None

    def python(self) -> str | None:
        """Its `requires-python`."""
        if not (isinstance(self.given, Path) and self.given.suffix in (".toml", ".py")):
            return None
        try:
            text = self.content().decode("utf-8-sig").replace("\r\n", "\n")
            if self.given.suffix == ".py":
                if (block := _SCRIPT.search(text)) is None:
                    raise ValueError("it has no `# /// script` block. Name a requirements file")
                table = tomllib.loads(re.sub(r"(?m)^# ?", "", block["table"]))
            elif (table := tomllib.loads(text).get("project", {})) == {}:
                raise ValueError("it has no `[project]` table. Export a requirements file from it")
        except ValueError as error:
            raise ConfigError(f"`requirements`: {self.given}: {error}.") from None
        return str(table.get("requires-python", "")) or None

    async def resolve(self, platform: Platform, versions: Mapping[str, str]) -> Resolution:
        """Packages that are among `versions` get those, since another machine has them."""
        found = await self._resolve(platform, versions, None)
        if not (problem := misfit(found, platform)):
            return found
        if self.is_locked or re.search(rb"\+cpu|whl/cpu", self.content()):  # its user's own choice
            found["warnings"].append(f"{problem}, so it cannot use this machine's GPUs.")
            return found
        try:
            found = await self._resolve(platform, versions, platform.driver)
            why = misfit(found, platform)
        except ProgramError as error:
            why = str(error)
        if why:
            raise ConfigError(
                f"`requirements`: {problem}. Pin a version of torch that suits that driver. "
                f"PyTorch's own index gave none: {why}"
            )
        return found

    async def _resolve(
        self, platform: Platform, versions: Mapping[str, str], driver: str | None
    ) -> Resolution:
        with tempfile.TemporaryDirectory(prefix="remotetrial-") as name:
            lock = Path(name, "pylock.toml")
            if self.is_locked:
                await uv("export", "--locked", "--no-dev", "--output-file", lock, cwd=self.folder)
            else:
                await self._compile(lock, platform, versions, driver)
            found = await self._select(lock, platform)
        for name, version in shared_versions(found).items():
            if versions.get(name, version) != version:  # a lock takes no constraints
                raise ProgramError(
                    f"It would get {name} {version}, and they have {versions[name]}."
                )
        names = re.findall(r"\$\{(\w+)\}", self.content().decode(errors="replace"))
        for pin in found["pins"]:
            if any(_holds_secret(pin["url"], name) for name in names):
                raise ProgramError(
                    f"The URL of {pin['name']} holds a secret, which would be stored with the run. "
                    "Use `~/.netrc`, or download the wheel and name that file."
                )
        return found

    async def _compile(
        self, lock: Path, platform: Platform, versions: Mapping[str, str], driver: str | None
    ) -> None:
        source, given = (self.given, b"") if isinstance(self.given, Path) else ("-", self.content())
        same = lock.with_name("same.txt")
        same.write_text("".join(f"{n}=={v}\n" for n, v in versions.items()), encoding="utf-8")
        words: list[str | Path] = ["pip", "compile", source, "--output-file", lock]
        words += ["--constraints", same] if versions else []
        words += ["--python", sys.executable, "--python-version", platform.python]
        words += ["--python-platform", platform.triple, *["--torch-backend=auto"] * bool(driver)]
        env = {"UV_CUDA_DRIVER_VERSION": driver} if driver else None
        # uv prefers the versions that its output file has. So, as in an environment made by hand,
        # a new release of some package changes nothing until the requirements ask for it.
        key = hashlib.sha256(ascii([self.given, self.folder, platform.key, driver]).encode())
        last = cache_home() / "resolved" / key.hexdigest()
        if last.is_file():
            shutil.copyfile(last, lock)
            with contextlib.suppress(ProgramError):
                await uv(*words, "--offline", cwd=self.folder, env=env, given=given)
                return _keep(lock, last)
        await uv(*words, cwd=self.folder, env=env, given=given)
        return _keep(lock, last)

    async def _select(self, lock: Path, platform: Platform) -> Resolution:
        try:
            locked = pylock.Pylock.from_dict(tomllib.loads(lock.read_text(encoding="utf-8")))
            chosen = list(locked.select(environment=platform.markers(), tags=platform.tags()))
        except (pylock.PylockSelectError, pylock.PylockValidationError) as error:
            raise ProgramError(str(error)) from None
        is_project = isinstance(self.given, Path) and self.given.suffix == ".toml"
        own, pins = [self.folder] * is_project, list[Pin]()
        for package, source in chosen:
            name, version = package.name, str(package.version or "")
            if isinstance(source, pylock.PackageVcs):
                url = f"{source.type}+{source.url}@{source.commit_id}"
                url += f"#subdirectory={source.subdirectory}" * bool(source.subdirectory)
                pins.append(Pin(name=name, version="", url=LOGIN.sub("", url), sha256=""))
                continue
            url = "" if isinstance(source, pylock.PackageDirectory) else source.url or ""
            if (
                url
                and not url.startswith("file:")
                and not isinstance(source, pylock.PackageDirectory)
            ):
                if isinstance(source, pylock.PackageArchive) and source.subdirectory:
                    url += f"#subdirectory={source.subdirectory}"
                digest = source.hashes.get("sha256", "")
                pins.append(Pin(name=name, version=version, url=LOGIN.sub("", url), sha256=digest))
                continue
            path = (lock.parent / (source.path or url2pathname(urlsplit(url).path))).resolve()
            is_editable = isinstance(source, pylock.PackageDirectory) and source.editable
            if self.code and (path == self.code or (is_editable and self.code in path.parents)):
                own.append(path)
            else:
                pins.append(await wheels.local(name, version, path, platform))
        return Resolution(pins=pins, imports=self._imports(own), warnings=[])

    def _imports(self, projects: list[Path]) -> list[str]:
        """Where in the copy of the code its own packages are."""
        folders = (each / "src" if (each / "src").is_dir() else each for each in projects)
        inside = (each for each in folders if self.code and each.is_relative_to(self.code))
        return list(dict.fromkeys(each.relative_to(self.code or "").as_posix() for each in inside))


def _keep(lock: Path, path: Path) -> None:
    with contextlib.suppress(OSError):  # the next run then resolves afresh
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = path.with_name(lock.parent.name)
        shutil.copyfile(lock, draft)
        draft.replace(path)


def _versions(resolution: Resolution) -> dict[str, str]:
    return {pin["name"]: pin["version"] for pin in resolution["pins"]}


def misfit(resolution: Resolution, platform: Platform) -> str | None:
    """Why these packages could not use that machine's GPUs."""
    return torch.misfit(_versions(resolution), platform.driver)


def shared_versions(resolution: Resolution) -> dict[str, str]:
    """What machines of other kinds must have too. Their builds of it may differ."""
    versions = _versions(resolution).items()
    return {n: v.partition("+")[0] for n, v in versions if v and not torch.is_part(n)}


def _holds_secret(url: str, variable: str) -> bool:
    """A variable in a path is often just a version, so there its name decides."""
    is_secret = re.search("token|secret|key|pass", variable, re.IGNORECASE)
    return (os.environ.get(variable) or "\0") in (url if is_secret else urlsplit(url).query)
