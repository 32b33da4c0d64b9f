"""A config after it was read and checked. Sizes are in MiB and times in seconds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs

from .machine import Machine
from .space import Points, Product, Space

Goal: TypeAlias = Literal["maximize", "minimize"]

BUDGET_SAMPLERS = ("hyperband", "bohb")  # they add the parameter TRIAL_BUDGET


@attrs.frozen(kw_only=True)
class TrialSettings:
    """What each trial needs, and how its results are read."""

    gpus: int | None = None  # None: 1 on a machine with GPUs, else 0
    gpu_memory: int | None = None
    cpus: int | None = None
    ranks: int = 1
    nodes: int = 1
    gpu_bind: Literal["all", "per-task", "off"] = "all"
    timeout: float | None = None
    retries: int = 0
    env: Mapping[str, str] = attrs.field(factory=dict)  # `${VARIABLE}` is kept as written
    metric_pattern: tuple[str, ...] = ()
    metric_file: str | None = None
    summary: Literal["last", "best"] = "last"
    artifacts: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class EnvironmentSettings:
    """Where trials run. `code` is absolute, and None when nothing is copied."""

    code: Path | None = None
    ignore_files: tuple[str, ...] = (".gitignore", ".remotetrialignore")
    cwd: str | None = None
    setup: str | None = None
    reuse: bool = True
    preload: tuple[str, ...] = ()


@attrs.frozen
class Algorithm:
    """A sampler or a pruner by its lower-case name, with its own options."""

    name: str
    seed: int | None = None
    options: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class SearchSettings:
    """Which points to try, and when to stop. The default sampler is already chosen."""

    space: Space = attrs.field(factory=Product)
    sampler: Algorithm = attrs.field(factory=lambda: Algorithm("grid"))
    goal: Goal | None = None
    metric: str | None = None
    pruner: Algorithm | None = None
    trials: int | None = None
    duration: float | None = None
    concurrency: int | None = None
    storage: str | None = attrs.field(default=None, repr=False)  # may be `${VARIABLE}`
    name: str | None = None
    lost_after: float = 600.0

    @property
    def learns(self) -> bool:
        """Whether the next point depends on the results so far."""
        return self.sampler.name not in ("grid", "random", "bruteforce")

    def parameter_names(self) -> list[tuple[str, ...]]:
        """Each set of names that a trial may get."""
        space = self.space
        points = space.points if isinstance(space, Points) else [space.dimensions]
        added = ["TRIAL_BUDGET"] if self.sampler.name in BUDGET_SAMPLERS else []
        return list(dict.fromkeys((*point, *added) for point in points))


@attrs.frozen(kw_only=True)
class Config:
    """One experiment. `machines` are `listed_machines` with `machine_defaults` laid under them."""

    command: str
    trial: TrialSettings = attrs.field(factory=TrialSettings)
    environment: EnvironmentSettings = attrs.field(factory=EnvironmentSettings)
    search: SearchSettings = attrs.field(factory=SearchSettings)
    machines: tuple[Machine, ...] = attrs.field(factory=lambda: (Machine(),))
    listed_machines: tuple[Machine, ...] = attrs.field(default=(), eq=False)
    machine_defaults: Mapping[str, Any] = attrs.field(factory=dict, eq=False)
    compat: Literal["nni"] | None = None
    source: Path | None = attrs.field(default=None, eq=False)
    notes: tuple[str, ...] = attrs.field(default=(), eq=False)  # each is shown once
