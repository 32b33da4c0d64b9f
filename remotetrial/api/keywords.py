"""The types of the API's keywords. A test keeps their names equal to those in `config.settings`.

Every Hydra app imports this through the launcher, so it imports nothing else of ours.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Path: TypeAlias = str | os.PathLike[str]
Target: TypeAlias = str | Callable[..., Any]
Goal: TypeAlias = Literal["maximize", "minimize"]
Space: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Path | None


class EnvironmentKeys(TypedDict, total=False):
    code: Path | None
    ignore_files: Sequence[str] | None
    cwd: Path | None
    setup: str | Sequence[str] | None
    reuse: bool | None
    preload: Sequence[str] | None
    requirements: Path | Sequence[str] | None
    data: Sequence[Path] | Mapping[str, Path] | None
    image: str | None


class TrialKeys(TypedDict, total=False):
    gpus: int | None
    gpu_memory: str | None
    cpus: int | None
    ranks: int | None
    nodes: int | None
    gpu_bind: Literal["all", "per-task", "off"] | None
    timeout: float | str | None
    retries: int | None
    env: Mapping[str, str | float] | None
    metric_pattern: str | Sequence[str] | None
    metric_file: str | None
    summary: Literal["last", "best"] | None
    artifacts: Sequence[str] | None
    resumable: bool | None
    resume_command: str | None
    grace: float | str | None
    yield_after: float | str | None


class SearchKeys(TrialKeys, total=False):
    search: str | Mapping[str, Any] | None
    goal: Goal | Mapping[str, Goal] | None
    metric: str | None
    repeat: Mapping[str, Sequence[Any]] | None
    target: float | Target | None  # what trials run, if that is not the first argument
    warm_start: Path | Sequence[Path] | None
    pruner: str | Mapping[str, Any] | None
    trials: int | None
    duration: float | str | None
    concurrency: int | None
    storage: str | None
    name: str | None
    lost_after: float | str | None
