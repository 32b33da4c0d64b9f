"""The CUDA_VISIBLE_DEVICES that the machine's user has set, inside which a run stays."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping

from .. import shell, startup_files
from ..loop import Loop
from .child import Child

_VARIABLE = "CUDA_VISIBLE_DEVICES"
_ASK = f'[ -z "${{{_VARIABLE}+set}}" ] || echo "remotetrial-preset=${_VARIABLE}."'
_PATIENCE = 20.0


class Preset:
    """Finds the user's own CUDA_VISIBLE_DEVICES.

    A command over SSH reads no login profile, so with `reads_profile` a login shell is asked.
    Profiles can be slow and can start programs. One is run only if it mentions the variable.
    """

    def __init__(
        self, loop: Loop, environ: Mapping[str, str], home: str, *, reads_profile: bool
    ) -> None:
        self.value = environ.get(_VARIABLE)
        self._loop = loop
        self._environ = environ
        self._home = home
        self._reads_profile = reads_profile
        self._child: Child | None = None

    def when_known(self, callback: Callable[[], None]) -> None:
        if not (self._reads_profile and startup_files.mentions(self._home, _VARIABLE)):
            callback()
            return

        def finish() -> None:
            if self._child:
                if found := re.search(rb"remotetrial-preset=(.*)\.", self._child.output):
                    self.value = found[1].decode(errors="replace")
                self.close()
                callback()

        def changed() -> None:
            if self._child and b"remotetrial-done" in self._child.output:
                finish()

        login = self._environ.get("SHELL", "")
        self._child = Child(
            self._loop,
            '"$1" -lc "$2" </dev/null; echo remotetrial-done',
            [login if os.path.basename(login) == "zsh" else shell.find_shell(), _ASK],
            environ=self._environ,
            cwd=self._home,
            on_change=changed,
        )
        self._loop.call_later(_PATIENCE, finish)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()
