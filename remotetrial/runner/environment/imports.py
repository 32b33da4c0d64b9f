"""Has the imports of a trial's script timed, in the trials' Python and with no GPU in sight."""

from __future__ import annotations

import json
import subprocess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Plan, TimeImports

_ENTRY = "from remotetrial.inside.imports import main; main()"


def time_imports(plan: Plan, request: TimeImports) -> dict[str, float]:
    """Seconds for each module, in order. `argv` is Python, and a script or `-m` with a module."""
    argv = request["argv"]
    ran = subprocess.run(
        [argv[0], "-c", _ENTRY, *argv[1:]],
        cwd=plan["cwd"],
        env={**plan["variables"], "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        timeout=request["patience"],
    )
    seconds: dict[str, float] = json.loads(ran.stdout or b"{}")
    return seconds
