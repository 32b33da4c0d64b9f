"""Starts an attempt's processes in containers, for its keeper."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping

from ..environment.setup import NOTES_FD, limit_lines
from ..files import names
from ..keeper import tree
from ..keeper.launching import Processes
from . import engines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..keeper.launching import Launcher
    from ..keeper.pipes import Pipes
    from ..protocol import Image, Launch, Plan, SetUp


class Containers(Processes):
    """The keeper's children are the engine's clients, which pass on output and the exit status.

    The attempt's own processes are those that have its signal id among their variables.
    """

    is_direct = False

    def __init__(
        self, launcher: Launcher, pipes: Pipes, image: Image, order: SetUp | Launch
    ) -> None:
        super().__init__(launcher, pipes)
        self._image = image
        self._label = order["signal"]
        self._gpus = order["nvidia"] if order["op"] == "launch" else []
        self._scratch: list[str] = []

    def command(
        self, plan: Plan, argv: list[str], path: str, env: Mapping[str, str], is_setup: bool
    ) -> tuple[str, list[str], Mapping[str, str]]:
        cwd, first = os.getcwd(), limit_lines(plan["limits"])
        if is_setup:
            first += f"exec {NOTES_FD}>'{self._scratch[-1]}'"
        engines.write_script(script := self._new_name(), argv, env, cwd, first)
        links = (f"{cwd}/{name}" for name in names(cwd) if os.path.islink(f"{cwd}/{name}"))
        image, folders = self._image, [cwd, *plan.get("data", {}).values(), *map(_target, links)]
        words = engines.command(image, script, self._label, [] if is_setup else self._gpus, folders)
        if self.has_terminal and not is_setup and image["engine"] != "apptainer":
            words[2:2] = ["--interactive", "--tty"]
        return words[0], words, engines.client_variables(image)

    def open_notes(self, notes: bytearray) -> dict[int, int]:
        """No descriptor reaches a container, so its shell writes into a named pipe."""
        self._pipes.open_named(self._new_name(), notes.extend)
        return {}

    def _new_name(self) -> str:
        self._scratch.append(f"{self._image['scratch']}/{os.urandom(8).hex()}.sh")
        return self._scratch[-1]

    def members(self, known: Iterable[int] = ()) -> set[int]:
        return self.own() | super().members(known)

    def own(self) -> set[int]:
        return tree.members(None, marker=f"REMOTETRIAL_SIGNAL_ID={self._label}".encode())

    def roots(self, started: Iterable[int]) -> set[int]:
        own, children = self.own(), tree.children_by_parent()
        return own.difference(*(children.get(pid, ()) for pid in own))

    def close(self, was_cut_short: bool) -> None:
        if was_cut_short and self._image["engine"] != "apptainer":
            engines.remove(self._image["program"], self._label)
        for path in self._scratch:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _target(link: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
