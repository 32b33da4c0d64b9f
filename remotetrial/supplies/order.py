"""What one group's trials need on a machine beside their code, and getting it there."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from ..config.settings import EnvironmentSettings
from ..errors import ConfigError
from ..record import Meta
from ..remote.programs import driver_version
from ..runner.protocol import GetImage, Image
from .errand import Errand, SharedError
from .trees import Tree


@attrs.define
class Supplied:
    """The paths are the machine's, apart from `imports`, which are folders in the copy."""

    image: Image | None = None
    venv: str | None = None
    imports: list[str] = attrs.Factory(list)
    data: dict[str, str] = attrs.Factory(dict)
    warnings: list[str] = attrs.Factory(list)


class Order:
    """It looks at `data` and `requirements` once, so that all machines get the same."""

    def __init__(
        self,
        settings: EnvironmentSettings,
        code: str | None,
        meta: Meta,
        notify: Callable[[str], None] | None,
    ) -> None:
        """`notify` hears of data that has changed since the run's earlier trials."""
        self._settings = settings
        self._meta = meta
        self._notify = notify
        self._trees: dict[Path, Tree] = {}
        self._scanning = asyncio.Lock()
        self._venvs = None
        if settings.requirements is not None:
            from .resolving import Requirements
            from .venvs import Venvs

            self._venvs = Venvs(Requirements(settings.requirements, settings.code), code, meta)

    async def fill(
        self, errand: Errand, *, python: str | None, wants_gpus: bool, env: Mapping[str, str]
    ) -> Supplied:
        """`python` is what a pickled function needs, such as `cpython 3.12`."""
        supplied, sources = Supplied(), self._settings.data_sources
        trees = {name: await self._tree(errand, source) for name, source in sources.items()}
        if self._settings.image:
            supplied.image = await self._image(errand, self._settings.image, wants_gpus)
            supplied.warnings += self._note(self._settings.image, supplied.image)
        if self._venvs:
            driver = await driver_version(errand.link) if wants_gpus else None
            minor = python and python.split()[-1]
            supplied.venv, found = await self._venvs.provide(
                errand, minor, driver, supplied.image, env
            )
            supplied.imports = found["imports"]
            supplied.warnings += found["warnings"]
        for name, source in sources.items() if not errand.machine.cwd else ():
            if not errand.is_local:
                supplied.data[name] = await errand.plant(trees[name]) + trees[name].inner
            elif source.exists():
                supplied.data[name] = str(source)
            else:
                raise ConfigError(f"`data`: {source} is gone. Put it back, and resume the run.")
        return supplied

    async def _tree(self, errand: Errand, source: Path) -> Tree:
        async with self._scanning:
            if source not in self._trees:
                try:
                    tree = await errand.follow(Tree.scan(source), f"listing {source}")
                except ConfigError as error:
                    raise SharedError(str(error)) from None
                self._trees[source], versions, now = tree, self._meta.data_versions, tree.version
                if self._notify and versions.get(str(source), now) != now:
                    self._notify(
                        f"The `data` in {source} has changed. Trials that start from now on see "
                        "the new files, so their results may not compare with the earlier ones."
                    )
                self._meta.data_versions = {**versions, str(source): now}
            return self._trees[source]

    async def _image(self, errand: Errand, name: str, wants_gpus: bool) -> Image:
        machine, log = errand.machine, f"image-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        request = GetImage(
            op="image",
            name=name,
            engine=machine.container,
            path=machine.path,
            wants_gpus=wants_gpus,
            log=log,
        )
        return await errand.follow(errand.link.call(request, Image), f"pulling {name}", log)

    def _note(self, name: str, image: Image) -> list[str]:
        """Only a registry's digest is the same wherever an image is."""
        digest, known = image["digest"].partition("@")[2], self._meta.images
        if digest and known.setdefault(name, digest) != digest:
            return [
                f"its {name} is {digest}, and other trials of this run had {known[name]}. Name "
                "the `image` by its digest, or pull it again there."
            ]
        self._meta.images = known
        return []
