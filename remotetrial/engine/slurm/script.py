"""The batch script. The runner is the job itself, so the job ends when its runner is idle."""

from __future__ import annotations

import base64
import re
import shlex
from collections.abc import Sequence

from ...remote import bundle
from ...runner.protocol import Attach

_FIND_PYTHON = (
    'for p; do "$p" -ISc "import sys;sys.exit(sys.hexversion<0x3080000)" </dev/null 2>/dev/null '
    '&& exec "$p" -IS -; done; '
    'echo "No Python 3.8 or later on $(hostname). Set python: to one that the nodes have."; exit 1'
)
# srun copies its input to every node. One runner's end must not end the others.
_ON_EACH_NODE = "srun --overlap --export=ALL --cpu-bind=none --mpi=none --kill-on-bad-exit=0 -W0"


def batch_script(calls: Sequence[Attach], pythons: Sequence[str]) -> str:
    """Starts one runner for each call, each on its own node, with the first Python that works."""
    start = " ".join(["sh -c", shlex.quote(_FIND_PYTHON), "sh", *map(_path, pythons)])
    lines = [
        "#!/bin/sh",
        f"exec {_ON_EACH_NODE if len(calls) > 1 else ''} {start} <<'RUNNER'",
        "import binascii, io, os",
        f"i = io.BytesIO(binascii.a2b_base64({base64.b64encode(bundle.modules())!r}))",
        f"exec({list(map(bundle.loader, calls))!r}[int(os.environ.get('SLURM_NODEID', 0))])",
        "RUNNER",
    ]
    return "\n".join(lines) + "\n"


def _path(path: str) -> str:
    """Quoted, but for a leading `~/` or `~user/`."""
    home = match[0] if (match := re.match(r"~[\w.-]*/", path, re.ASCII)) else ""
    return home + shlex.quote(path.removeprefix(home))
