"""Facts about a machine that a short program there tells."""

from __future__ import annotations

from ..errors import RemoteError
from ..runner.protocol import Ran, RunProgram
from .link import Link

_DRIVER = (
    "cat /sys/module/nvidia/version 2>/dev/null || "
    "exec nvidia-smi --query-gpu=driver_version --format=csv,noheader"
)


async def driver_version(link: Link) -> str | None:
    """NVIDIA's, if it has one that answers."""
    try:
        ran = await link.call(
            RunProgram(op="run", argv=["sh", "-c", _DRIVER], input="", timeout=10), Ran
        )
    except RemoteError:
        return None
    return None if ran["status"] else ran["output"].strip().partition("\n")[0][:40] or None
