"""Tells whether a build of torch can use a machine's GPUs."""

from __future__ import annotations

import re
from collections.abc import Mapping

_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version


def is_part(package: str) -> bool:
    """Whether it comes with one build, so that machines with other drivers have others."""
    return bool(re.match(r"nvidia-|cuda-|(pytorch-)?triton", package))


def misfit(versions: Mapping[str, str], driver: str | None) -> str | None:
    """`versions` are those of all packages. None if all is well, or nothing can be said."""
    if not (driver and driver[0].isdigit() and (torch := versions.get("torch"))):
        return None
    if (cuda := _cuda(versions)) is None:
        is_cpu = "+cpu" in torch or not any(map(is_part, versions))
        return f"torch {torch} is a build without CUDA" if is_cpu else None
    if int(driver.partition(".")[0]) < (least := _LEAST_DRIVER.get(cuda, 0)):
        return f"torch {torch} is built for CUDA {cuda}, which needs driver {least}, not {driver}"
    return None


def _cuda(versions: Mapping[str, str]) -> int | None:
    if match := re.search(r"\+cu(\d\d)", versions["torch"]):
        return int(match[1])
    runtimes = (v for name, v in versions.items() if name.startswith("nvidia-cuda-runtime"))
    return next((int(version.partition(".")[0]) for version in runtimes), None)
