"""Lists the packages of a trial's Python, beside the trial and without holding it up."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
from collections.abc import Mapping

from .. import shell
from .pipes import Pipes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Entry

# The folders' names say it all. importlib.metadata would open a file in each.
_LIST = """
import sys
del sys.path[0]
import os, json
found = {}
for folder in filter(os.path.isdir, sys.path):
    for name in os.listdir(folder):
        stem, kind = os.path.splitext(name)
        if kind in (".dist-info", ".egg-info") and "-" in stem:
            found.setdefault(*stem.split("-")[:2])
python = "%s %s" % (sys.executable, sys.version.split()[0])
print("\\n" + json.dumps({"python": python, "packages": found}))
"""


class Lister:
    def __init__(self, pipes: Pipes, program: str | None, variables: Mapping[str, str]) -> None:
        """`program` is the path of what the trial runs, if that is known."""
        self.pid: int | None = None
        self._said = bytearray()
        beside = {"PATH": os.path.dirname(program or "")}
        is_python = re.search(r"/python[\d.]*$", program or "")
        has_own = "/" in beside["PATH"] and beside["PATH"] not in ("/usr/bin", "/bin")
        python = program if is_python else shell.default_python(beside, ".") if has_own else None
        if not (python := python or shell.default_python(variables, ".")):
            return
        writer = pipes.open(self._said.extend)
        streams = (
            (os.POSIX_SPAWN_DUP2, writer, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        )
        with contextlib.suppress(OSError):
            argv = [python, "-c", _LIST]
            self.pid = os.posix_spawn(python, argv, variables, file_actions=streams, setpgroup=0)
        os.close(writer)

    def kill(self) -> None:
        if self.pid:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def found(self) -> list[Entry]:
        """Call it once its process has ended."""
        self.pid = None
        try:
            listed = json.loads(self._said.splitlines()[-1])
            return [{"python": listed["python"], "packages": listed["packages"]}]
        except (ValueError, LookupError, TypeError):
            return []
