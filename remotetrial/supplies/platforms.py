"""The kind of machine that packages are chosen for."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
from packaging import tags
from packaging.markers import Environment

from ..errors import MachineError
from ..runner.protocol import FoundPython

_GLIBCS = (17, 28, *range(31, 41))  # the minor versions that uv can resolve for


@attrs.frozen
class Platform:
    system: str  # `linux` or `darwin`
    cpu: str
    python: str
    glibc: int | None  # its minor version; None on macOS and with musl
    macos: tuple[int, int] | None
    driver: str | None  # NVIDIA's

    @classmethod
    def of(cls, system: Sequence[str], python: FoundPython, driver: str | None) -> Platform:
        glibc = int(python["glibc"].split(".")[1]) if python["glibc"] else None
        macos = (int(python["macos"].split(".")[0]), 0) if python["macos"] else None
        return cls(system[0], system[1], python["version"], glibc, macos, driver)

    @property
    def minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    @property
    def triple(self) -> str:
        """As uv names it."""
        if self.glibc is None:
            return portable_triple(self.system, self.cpu)
        glibc = max((each for each in _GLIBCS if each <= self.glibc), default=_GLIBCS[0])
        return f"{self.cpu}-manylinux_2_{glibc}"

    @property
    def key(self) -> str:
        """The same for machines that can have the same packages."""
        return f"Python {self.minor} on {self.triple}" + f", driver {self.driver}" * bool(
            self.driver
        )

    def wheel_platforms(self) -> list[str]:
        """The best first."""
        if self.macos:
            return list(tags.mac_platforms(self.macos, self.cpu))
        names = [f"manylinux_2_{each}" for each in range(self.glibc or 0, 4, -1)]
        names += ["manylinux2014", "manylinux2010", "manylinux1"] if self.glibc else []
        names += [] if self.glibc else ["musllinux_1_2", "musllinux_1_1"]
        return [f"{name}_{self.cpu}" for name in (*names, "linux")]

    def tags(self) -> list[tags.Tag]:
        version, platforms = tuple(map(int, self.minor.split("."))), self.wheel_platforms()
        name = "cp" + self.minor.replace(".", "")
        own = tags.cpython_tags(version, [name], platforms)
        return [*own, *tags.compatible_tags(version, name, platforms)]

    def markers(self) -> Environment:
        return Environment(
            implementation_name="cpython",
            implementation_version=self.python,
            os_name="posix",
            platform_machine=self.cpu,
            platform_python_implementation="CPython",
            platform_release="",
            platform_system=self.system.capitalize(),
            platform_version="",
            python_full_version=self.python,
            python_version=self.minor,
            sys_platform=self.system,
        )


def portable_triple(system: str, cpu: str) -> str:
    """Programs built for it run on any such machine."""
    cpu = "aarch64" if cpu == "arm64" else cpu
    if system not in ("linux", "darwin") or cpu not in ("x86_64", "aarch64"):
        raise MachineError(f"`requirements` cannot serve {system} on {cpu}. Use `setup` there.")
    return f"{cpu}-apple-darwin" if system == "darwin" else f"{cpu}-unknown-linux-musl"
