"""What the user's own `sbatch` options mean for the ones that we add."""

from __future__ import annotations

import re
from collections.abc import Sequence

_OURS = re.compile(
    r"-[JNnoeD]|--(job-name|nodes|ntasks|ntasks-per-node|output|error|chdir|requeue)(=|$)"
)
_UNWORKABLE = re.compile(r"-[aMW]|--(array|wrap|wait|test-only|clusters?)(=|$)")


def overruled(options: Sequence[str]) -> list[str]:
    return list(filter(_OURS.match, options))


def unworkable(options: Sequence[str]) -> list[str]:
    """With these, `sbatch` would not return one job that runs our script on this cluster."""
    return list(filter(_UNWORKABLE.match, options))


def ask_for_gpus(options: Sequence[str]) -> bool:
    return _has(options, r"-G|--gpus|--(gres|tres-per-task)[= ]\S*\b(gpu|shard|mps)\b")


def ask_for_cores(options: Sequence[str]) -> bool:
    return _has(options, r"-c|--cpus-per-|--exclusive")


def set_gres(options: Sequence[str]) -> bool:
    return _has(options, r"--gres[= ]")


def _has(options: Sequence[str], pattern: str) -> bool:
    return re.search(f"(?:^| )(?:{pattern})", " ".join(options)) is not None
