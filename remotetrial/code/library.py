"""The folder that goes first in each trial's PYTHONPATH, so that nothing needs installing."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from ..errors import Error
from ..inside.standins import MARKER

_STAND_IN = """
from remotetrial.inside.standins import stand_in_for_{0} as _stand_in

_stand_in()
"""


def library_files(*, for_preload: bool = False) -> dict[str, bytes]:
    """The folder's files, by relative path. A warm interpreter runs the runner's code too."""
    package = Path(__file__).parents[1]
    start = (package / "__init__.py").read_bytes()
    return {
        MARKER: b"What remotetrial's trials import on this machine.\n",
        "nni/__init__.py": _STAND_IN.format("nni").encode(),
        "remotetrial/__init__.py": start + _STAND_IN.format("remotetrial").encode(),
        **_sources(package / "inside", "remotetrial/inside"),
        **(_sources(package / "runner", "remotetrial/runner") if for_preload else {}),
        # Off the path, so that it never hides the cloudpickle that a script has installed.
        **_sources(file_of("cloudpickle", "cloudpickle").parent, "fallback/cloudpickle"),
    }


def file_of(module: str, package: str) -> Path:
    """The source of one of remotetrial's own dependencies, to be sent to machines."""
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise Error(f"{package}, which remotetrial needs, is missing. Install remotetrial again.")
    return Path(spec.origin)


def _sources(folder: Path, prefix: str) -> dict[str, bytes]:
    return {
        f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for path in sorted(folder.rglob("*.py"))
        if path.name != "protocol.py"  # types only, in a newer Python
    }
