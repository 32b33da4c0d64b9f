"""The top-level config keys, each declared once, as a field of the settings that it becomes.

The reader, the stored form and the JSON Schema follow from these. Sizes are in MiB and times in
seconds. A machine's own keys are in `machines.py`.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from ..model.machine import Machine
from ..model.points import Criteria
from ..model.ranking import Goal
from ..model.space import Points, Product, Space
from . import algorithms, goals, machines, spaces, supplies, values
from .algorithms import BLIND_SAMPLERS, BUDGET_SAMPLERS, Algorithm
from .nodes import Node, quoted
from .sections import Key, Section, keys_of, setting
from .values import integer, one_of, several


@attrs.frozen(kw_only=True)
class TrialSettings:
    """What each trial needs, and how its results are read."""

    gpus: int | None = setting(  # None: 1 on a machine with GPUs, else 0
        integer(0), "GPUs for a trial on each of its machines.", "trialGpuNumber"
    )
    gpu_memory: int | Literal["auto"] | None = setting(
        values.size_or_auto, "Memory reserved on each GPU, or `auto`. Trials are packed by it."
    )
    cpus: int | None = setting(
        integer(1), "Cores counted against the machine. It also sets thread limits."
    )
    ranks: int = setting(integer(1), "Processes on each machine.", default=1)
    nodes: int = setting(integer(1), "Machines for one trial.", default=1)
    gpu_bind: Literal["all", "per-task", "off"] = setting(
        one_of("all", "per-task", "off"), "Which GPUs each rank sees.", default="all"
    )
    timeout: float | None = setting(
        values.duration, "The time after which a trial has failed.", "maxTrialDuration"
    )
    retries: int = setting(integer(0), "Further attempts after a trial's own failure.", default=0)
    env: Mapping[str, str] = setting(
        values.variables,
        "Extra variables. `${VARIABLE}` is read here and never stored.",
        default=attrs.Factory(dict),
    )
    metric_pattern: tuple[str, ...] = setting(
        several(values.pattern),
        "Text to find in the output, with `{{name}}` for each number. Each match is a report.",
        default=(),
    )
    metric_file: str | None = setting(
        values.output_path,
        "JSON, CSV or TensorBoard files of reports, in the output folder. It may hold `*`.",
    )
    summary: Literal["last", "best"] = setting(
        one_of("last", "best"), "Which report is the value when none is final.", default="last"
    )
    artifacts: tuple[str, ...] = setting(
        several(values.output_path), "Patterns of output files to bring back.", default=()
    )
    resumable: bool = setting(
        values.boolean, "The command carries on from what is in its output folder.", default=False
    )
    resume_command: str | None = setting(
        values.text, "Runs in place of `command` when the output folder is not empty."
    )
    grace: float = setting(values.duration, "The time between TERM and KILL.", default=10.0)
    yield_after: float | None = setting(
        values.duration, "After this long, a trial is paused for another user's waiting run."
    )

    @property
    def reserved_mib(self) -> int | None:
        return None if self.gpu_memory == "auto" else self.gpu_memory

    @property
    def can_resume(self) -> bool:
        return self.resumable or self.resume_command is not None


@attrs.frozen(kw_only=True)
class EnvironmentSettings:
    """Where trials run. `code` is absolute, and None when nothing is copied."""

    code: Path | None = setting(
        values.local_folder, "The folder copied to each machine.", "trialCodeDirectory"
    )
    ignore_files: tuple[str, ...] = setting(
        several(values.word),
        "Files in `.gitignore` syntax: what not to copy.",
        default=(".gitignore", ".remotetrialignore"),
    )
    cwd: str | None = setting(
        values.machine_folder, "A folder already on the machines. Nothing is copied."
    )
    setup: str | None = setting(values.shell_lines, "Shell lines run once for each environment.")
    reuse: bool = setting(
        values.boolean, "Keep environments in a pool between trials.", default=True
    )
    preload: tuple[str, ...] = setting(
        values.modules, "Python modules imported once for each environment.", default=()
    )
    requirements: Path | tuple[str, ...] | None = setting(
        supplies.requirements, "A file or a list of packages, for a virtual environment."
    )
    data: supplies.Data = setting(
        supplies.data, "Files that trials only read. Each machine gets them once.", default=()
    )
    image: str | None = setting(supplies.image, "A container image for `setup` and the trials.")

    @property
    def data_sources(self) -> dict[str, Path]:
        """By its path in the copy, where each of `data` is on this computer."""
        return {name: source or (self.code or Path.cwd()) / name for name, source in self.data}

    @property
    def not_copied(self) -> frozenset[str]:
        """The paths under `code` that are `data`, or that it takes the place of."""
        sources, code = self.data_sources, self.code
        inside = (path for path in sources.values() if code and path.is_relative_to(code))
        return frozenset([*sources, *(path.relative_to(code or "").as_posix() for path in inside)])


@attrs.frozen(kw_only=True)
class SearchSettings:
    """Which points to try, and when to stop. The default sampler is already chosen."""

    space: Space = setting(
        spaces.space,
        "Each parameter's values, a list of points, or a file that holds either.",
        *("searchSpace", "searchSpaceFile", "searchSpacePath"),
        default=Product(),
    )
    sampler: Algorithm = setting(
        algorithms.sampler,
        "The sampler: a name, or `{name, seed, option...}`.",
        default=Algorithm("grid"),
        key="search",
    )
    goal: Goal | Mapping[str, Goal] | None = setting(  # a mapping has two or more entries
        goals.goal, "Whether higher or lower values are better: one word, or one for each metric."
    )
    metric: str | None = setting(values.word, "Which of the reported numbers counts.")
    repeat: Mapping[str, tuple[Any, ...]] | None = setting(
        goals.repeat, "Parameters with lists of values. Each point runs with each, for a mean."
    )
    target: float | None = setting(
        values.number, "Start no more once a point's value is this good."
    )
    warm_start: tuple[str, ...] = setting(
        goals.runs, "Runs to learn from. A point that they finished is not run again.", default=()
    )
    pruner: Algorithm | None = setting(
        algorithms.pruner, "Stops poor trials early: a name, or `{name, option...}`."
    )
    trials: int | None = setting(
        integer(1), "Start no more after this many points.", "maxTrialNumber", "maxTrialNum"
    )
    duration: float | None = setting(
        values.duration,
        "Start no more trials after this long.",
        *("maxExperimentDuration", "maxExecDuration"),
    )
    concurrency: int | None = setting(integer(1), "Most trials at once.", "trialConcurrency")
    storage: str | None = setting(  # it may hold a password, or be `${VARIABLE}`
        values.storage_url, "An Optuna storage URL that mirrors the study.", repr=False
    )
    name: str | None = setting(values.text, "A label for the run.", "experimentName")
    lost_after: float = setting(
        values.duration,
        "How long a machine may be unreachable before its trials move.",
        default=600.0,
    )

    @property
    def criteria(self) -> Criteria:
        return Criteria.of(self.goal, self.repeat, self.target)

    @property
    def direction(self) -> Goal | None:
        """The goal for a trial's value, which is the first objective."""
        return next(iter(self.goal.values())) if isinstance(self.goal, Mapping) else self.goal

    @property
    def counted_metric(self) -> str | None:
        return next(iter(self.goal)) if isinstance(self.goal, Mapping) else self.metric

    @property
    def uses_results(self) -> bool:
        return self.sampler.name not in BLIND_SAMPLERS

    @property
    def learns(self) -> bool:
        """Whether the next point depends on the results so far."""
        return self.sampler.name not in ("grid", "random", "bruteforce")

    def parameter_names(self) -> list[tuple[str, ...]]:
        """Each set of names that a trial may get."""
        space = self.space
        points = space.points if isinstance(space, Points) else [space.dimensions]
        added = ["TRIAL_BUDGET"] if self.sampler.name in BUDGET_SAMPLERS else []
        return list(dict.fromkeys((*point, *added, *(self.repeat or ())) for point in points))


@attrs.frozen(kw_only=True)
class RunSettings:
    """What holds for a whole run, however many searches it has."""

    unattended: float | None = setting(
        values.absence, "How long machines go on starting trials after they lose the dispatcher."
    )
    on_end: str | None = setting(
        values.shell_lines, "A shell line that gets the JSON of `status` when the run ends."
    )


@attrs.frozen(kw_only=True)
class Config:
    """One experiment. `machines` are `listed_machines` with `machine_defaults` laid under them."""

    command: str  # empty where trials are functions, or each has its own
    trial: TrialSettings = attrs.field(factory=TrialSettings)
    environment: EnvironmentSettings = attrs.field(factory=EnvironmentSettings)
    search: SearchSettings = attrs.field(factory=SearchSettings)
    run: RunSettings = attrs.field(factory=RunSettings)
    machines: tuple[Machine, ...] = attrs.field(factory=lambda: (Machine(),))
    listed_machines: tuple[Machine, ...] = attrs.field(default=(), eq=False)
    machine_defaults: Mapping[str, Any] = attrs.field(factory=dict, eq=False)
    compat: Literal["nni"] | None = None
    is_job: bool = attrs.field(default=False, eq=False)  # it is that of an `exec`
    source: Path | None = attrs.field(default=None, eq=False)
    notes: tuple[str, ...] = attrs.field(default=(), eq=False)  # each is shown once


TRIAL = Section(*keys_of(TrialSettings))
ENVIRONMENT = Section(*keys_of(EnvironmentSettings))
SEARCH = Section(*keys_of(SearchSettings))
RUN = Section(*keys_of(RunSettings))
CONFIG = Section(
    Key("command", values.text, "A trial's shell command, with placeholders.", ("trialCommand",)),
    Key("compat", one_of("nni"), "Behave as NNI does. NNI's trial command implies it."),
    *TRIAL,
    *ENVIRONMENT,
    *SEARCH,
    *RUN,
    Key("machines", machines.machines, "Where trials run: a list, or a file that holds one."),
    *machines.DEFAULTS,
    advice="The keys are listed in docs/reference/config.md.",
)


def drop_copying_keys(nodes: dict[str, Node]) -> None:
    """If there is a `cwd`, beside which they mean nothing."""
    for name in ("code", "ignore_files") if "cwd" in nodes else ():
        if (node := nodes.pop(name, None)) and not node.source.stored:
            node.note(f"{quoted(node.key)} has no effect: nothing is copied when `cwd` is set.")
