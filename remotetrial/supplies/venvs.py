"""Gives each machine a virtual environment with a run's `requirements`."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import json
import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import quote

import attrs

from ..errors import ConfigError, MachineError, RemoteError
from ..record import Meta
from ..record.meta import Pin, Resolution
from ..runner.protocol import BuildVenv, Built, FindPython, FoundPython, Image, Tools
from . import wheels
from .errand import Errand, SharedError
from .platforms import Platform
from .programs import ProgramError
from .resolving import Requirements, misfit, shared_versions
from .trees import Tree

_MOST_KEPT = 20  # versions of the code whose packages a run remembers
_AT_ONCE = 4  # downloads


class Venvs:
    """For one set of requirements. The first machine to ask settles the versions for all."""

    def __init__(self, requirements: Requirements, code: str | None, meta: Meta) -> None:
        """`code` is the run's version of it, which stands for that of the requirements too."""
        self._requirements = requirements
        self._meta = meta
        version = code or hashlib.sha256(requirements.content()).hexdigest()
        self._key = hashlib.sha256(ascii([requirements.given, version]).encode()).hexdigest()[:16]
        self._failures: dict[str, ProgramError] = {}  # by platform
        self._unheard: list[Callable[[], None]] = []  # they matter once another machine works
        self._resolving, self._fetching = asyncio.Lock(), asyncio.Lock()

    async def provide(
        self,
        errand: Errand,
        minor: str | None,
        driver: str | None,
        image: Image | None,
        env: Mapping[str, str],
    ) -> tuple[str, Resolution]:
        """Gives the environment's folder. `minor` is the Python that a pickled function needs."""
        stored = self._meta.resolutions.get(self._key)
        try:
            limits = stored["python"] if stored else self._requirements.python()
        except ConfigError as error:
            raise SharedError(str(error)) from None
        wanted = ",".join(filter(None, [limits, minor and f"=={minor}.*"])) or ">=3.8"
        tools = Tools(uv="", path=None if image else errand.machine.path, env={**env}, image=image)
        python = await _find_python(errand, tools, wanted)
        platform = Platform.of(errand.link.hello["system"], python, driver)
        try:
            found = await errand.follow(
                self._resolve(platform, limits),
                "resolving `requirements`, and building any that have no wheel,",
            )
        except ProgramError as error:
            text = f"`requirements` cannot be met for {platform.key}"
            if not (stored := self._meta.resolutions.get(self._key)):
                self._unheard.append(functools.partial(errand.tell, f"{text}. {error}"))
                raise SharedError(f"{text}. {error}") from None
            if minor or platform.minor == stored["minor"]:
                raise MachineError(f"{text} with its other machines' versions. {error}") from None
            return await self.provide(errand, stored["minor"], driver, image, env)
        while self._unheard:
            self._unheard.pop()()
        return await self._build(errand, tools, python, platform, found["pins"]), found

    async def _resolve(self, platform: Platform, limits: str | None) -> Resolution:
        async with self._resolving:
            if failure := self._failures.get(platform.key):
                raise failure
            stored = self._meta.resolutions.get(self._key)
            stored = stored or {"python": limits, "minor": platform.minor, "platforms": {}}
            known = stored["platforms"]
            if platform.key not in known:
                kind = attrs.evolve(platform, driver=None).key
                alike = (each for key, each in known.items() if key.partition(",")[0] == kind)
                if found := next((each for each in alike if not misfit(each, platform)), None):
                    return found  # only its driver differs
                versions = shared_versions(next(iter(known.values()))) if known else {}
                try:
                    known[platform.key] = await self._requirements.resolve(platform, versions)
                except ProgramError as error:
                    self._failures[platform.key] = error
                    raise
                latest = list({**self._meta.resolutions, self._key: stored}.items())[-_MOST_KEPT:]
                self._meta.resolutions = dict(latest)
            return known[platform.key]

    async def _build(
        self, errand: Errand, tools: Tools, python: FoundPython, platform: Platform, pins: list[Pin]
    ) -> str:
        contents = sorted((pin["name"], pin["sha256"] or pin["url"]) for pin in pins)
        image = tools["image"] and (tools["image"]["digest"] or tools["image"]["id"])
        key = hashlib.sha256(
            json.dumps([contents, python, platform.cpu, image]).encode()
        ).hexdigest()
        request = BuildVenv(op="venv", tools=tools, key=key, python=python["path"], lines=None)

        async def build(sent: list[Pin]) -> Built:
            lines = [_line(pin, pin["url"]) for pin in pins if pin not in sent]
            lines += await self._send(errand, sent, platform)
            answer = errand.link.call({**request, "lines": lines}, Built)
            return await errand.follow(answer, "installing `requirements`")

        built, local = await errand.link.call(request, Built), list(filter(wheels.is_local, pins))
        try:
            built = built if built["path"] else await build(local)
        except RemoteError as error:
            if error.code != "setup":
                raise
            if local == pins:
                raise MachineError(f"`requirements` cannot be installed: {error}") from None
            errand.tell("it could not fetch its packages, so they come from this computer.")
            try:
                built = await build(pins)
            except (ProgramError, RemoteError) as second:
                if isinstance(second, RemoteError) and second.code in ("full", "missing"):
                    raise
                raise MachineError(
                    f"`requirements` cannot be installed. On the machine, {error}\nWith wheels "
                    f"from this computer, {second}"
                ) from None
        if built["path"] is None:
            raise RemoteError("its virtual environment vanished as it was built", "missing")
        return built["path"]

    async def _send(self, errand: Errand, pins: list[Pin], platform: Platform) -> list[str]:
        """Gives the lines that install these from the wheels that it has sent."""
        if not pins:
            return []
        places = asyncio.Semaphore(_AT_ONCE)

        async def fetch(pin: Pin) -> Path:
            async with places:
                return await wheels.fetch(pin, platform)

        async def fetch_all() -> list[Path]:
            try:
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(fetch(pin)) for pin in pins]
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            return [task.result() for task in tasks]

        async with self._fetching:  # the next machine then finds them in the cache
            paths = await errand.follow(fetch_all(), "downloading wheels")
        folder = await errand.plant(Tree.of("wheels", {path.name: path for path in paths}))
        urls = ("file://" + quote(f"{folder}/{path.name}") for path in paths)
        return [_line(pin, url) for pin, url in zip(pins, urls, strict=True)]


def _line(pin: Pin, url: str) -> str:
    """A wheel that was built from sources does not have their digest."""
    has_digest = pin["sha256"] and (url == pin["url"] or pin["url"].endswith(".whl"))
    return f"{pin['name']} @ {url}" + f" --hash=sha256:{pin['sha256']}" * bool(has_digest)


async def _find_python(
    errand: Errand, tools: Tools, wanted: str, *, portable: bool = False
) -> FoundPython:
    """It sends uv first, and notes that in `tools`."""
    uv = await wheels.uv_for(*errand.link.hello["system"], portable=portable)
    tools["uv"] = posixpath.basename(await errand.plant(Tree.of("uv", {"uv": uv})))
    request = FindPython(op="python", tools=tools, wanted=wanted)
    try:
        return await errand.follow(errand.link.call(request, FoundPython), "fetching Python")
    except RemoteError as error:
        if error.code == "foreign" and not portable:
            return await _find_python(errand, tools, wanted, portable=True)
        if error.code != "setup":
            raise
        raise MachineError(
            f"its trials need Python {wanted}, and it neither has one nor could fetch one. Install "
            f"one there, as with conda, and give its `bin` folder as the machine's `path`. {error}"
        ) from None
