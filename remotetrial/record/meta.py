"""The facts about a run as a whole, which the journal's `meta` table holds as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, NotRequired, TypeAlias, TypedDict, TypeVar

T = TypeVar("T")
Keys: TypeAlias = dict[str, Any]  # config keys, as `config.dump` writes them


class Waiting(TypedDict):
    trial: int
    reason: str


class MachineLine(TypedDict):
    name: str
    state: str
    reason: str | None


class Published(TypedDict):
    """How the run stood at most a second ago, for other terminals."""

    waiting: list[Waiting]
    undrawn: int  # trials whose parameters are not chosen yet
    next_number: NotRequired[int]  # how many trials there were; some runs of format 1 lack it
    machines: list[MachineLine]


class RunningLine(TypedDict):
    trial: int
    machine: str
    gpus: list[int | str]
    step: int | None
    value: float | None


class View(TypedDict):
    """What a display needs beyond `Published`. See `model.status` for the meanings."""

    running: list[RunningLine]
    gpus: dict[str, list[tuple[int, Literal["ours", "others", "free", "barred"], str]]]
    obstacle: str
    is_stopping: bool
    total: int | None
    news: list[tuple[float, str]]  # the latest messages, with their times
    is_placed: NotRequired[bool]  # of a queued job: its machines have all that they need of it


class Release(TypedDict):
    machine: str
    gpu: int | None  # None for the whole machine
    until: float | None
    when_done: bool


class GitState(TypedDict):
    commit: str
    branch: str | None
    dirty: bool
    changed: list[str]
    untracked: list[str]
    diff: str


class Packages(TypedDict):
    since: float  # the start of the attempt that found them
    python: str
    packages: dict[str, str]


class Pin(TypedDict):
    """The one file, or commit, from which a package is installed."""

    name: str
    version: str
    url: str
    sha256: str


class Resolution(TypedDict):
    pins: list[Pin]
    imports: list[str]  # the folders in the copy of the code that hold its own packages
    warnings: list[str]


class Resolved(TypedDict):
    """One set of `requirements`. Its first platform settled the versions."""

    python: str | None  # its `requires-python`
    minor: str  # the first platform's Python
    platforms: dict[str, Resolution]


class SearchState(TypedDict):
    elapsed: float
    stopped: bool
    at: NotRequired[float]  # when `elapsed` was noted


class Lesson(TypedDict):
    """A trial of a run that `warm_start` names."""

    run: str
    trial: int
    parameters: Mapping[str, Any]
    values: list[float]  # one for each objective


GpuUse: TypeAlias = Literal["usable", "others", "barred"]


class GpuNews(TypedDict):
    """What changed at one moment in who could use the GPUs. See `record/usage.py`."""

    at: float
    opens: NotRequired[bool]  # a dispatcher begins, and knows no GPU yet
    gpus: list[tuple[str, int | str, GpuUse]]  # machine, GPU, and its use from then on


class StoredDepot(TypedDict):
    """What a machine may believe that it is allowed with no dispatcher."""

    shares: list[tuple[int | None, int]]  # of a group's `concurrency`, or with None of the run's
    until: float


class _Key(Generic[T]):
    """One row of the table, as an attribute. Each read gives a value of the caller's own."""

    def __init__(self, default: T) -> None:
        self._default = json.dumps(default)

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, meta: Meta, _: type) -> T:
        value: T = json.loads(meta.text(self._name) or self._default)
        return value

    def __set__(self, meta: Meta, value: T) -> None:
        meta.written[self._name] = json.dumps(value)


class Meta:
    """The `meta` table, as typed attributes.

    A reader's is read-only. What is set on a journal's is stored by its next commit.
    """

    id = _Key("")
    created = _Key(0.0)
    name = _Key[str | None](None)
    state = _Key("running")  # then `finished`, `stopped` or `failed`
    error = _Key[str | None](None)
    source = _Key[str | None](None)  # the config file
    config = _Key[Keys | None](None)  # as the run began; a pool has none
    started_in = _Key[str | None](None)  # the folder of `source`, or else the current one then
    on_end = _Key[str | None](None)
    exit_status = _Key[int | None](None)  # of its dispatcher, where the counts do not tell
    is_job = _Key(False)  # it is a run of `exec`
    queue = _Key[str | None](None)  # of a job: the folder of the queue that has it
    is_queue = _Key(False)
    queue_key = _Key[tuple[str, list[str], str] | None](None)  # terms, variables, `fingerprint`
    versions = _Key[list[str]]([])  # of the code, oldest first
    drivers = _Key[dict[str, list[tuple[float, str]]]]({})  # by machine: since when, and which
    disks = _Key[dict[str, str]]({})  # by machine: the same for those that share `work_dir`
    resolutions = _Key[dict[str, Resolved]]({})
    data_versions = _Key[dict[str, str]]({})  # by path on this computer
    images = _Key[dict[str, str]]({})  # by name, the digest that its registry gave
    releases = _Key[list[Release]]([])
    simulated = _Key(False)
    concurrency = _Key[int | None](None)  # a pool's limit for all its groups together
    unattended = _Key[float | None](None)
    reserves = _Key[dict[str, StoredDepot]]({})  # by machine
    machines = _Key[list[Keys]]([])
    machine_keys = _Key[Keys]({})  # `machines` as they were listed, beside their defaults
    known_machines = _Key[dict[str, Keys]]({})  # by name, each one that the run has ever had
    generation = _Key(0)  # counts the run's dispatchers
    lineage = _Key[list[str]]([])  # a random mark for each after the first, by which copies differ
    strays = _Key[list[str]]([])  # machines on which an attempt that was given up may still run
    slurm_jobs = _Key[dict[str, list[Keys]]]({})  # by login node
    free_gpus = _Key[dict[str, list[int | str]]]({})  # by machine, in runs with no `GpuNews`
    live = _Key[Published]({"waiting": [], "undrawn": 0, "machines": []})
    view = _Key[View](
        {"running": [], "gpus": {}, "obstacle": "", "is_stopping": False, "total": None, "news": []}
    )
    best = _Key[int | None](None)  # an Optuna study's best trial, in format 1 only

    def __init__(self, fetch: Callable[[str], str | None] = lambda _: None) -> None:
        self.written: dict[str, str] = {}
        self._fetch = fetch

    def text(self, key: str) -> str | None:
        return self.written.get(key) or self._fetch(key)

    @property
    def machine_defaults(self) -> Keys:
        """The config's top-level keys that hold for every machine."""
        return {key: value for key, value in self.machine_keys.items() if key != "machines"}

    def search(self, group: int) -> SearchState:
        stored: SearchState = json.loads(self.text(f"search.{group}") or "{}")
        fresh: SearchState = {"elapsed": 0.0, "stopped": False}
        return fresh | stored

    def set_search(self, group: int, state: SearchState) -> None:
        self.written[f"search.{group}"] = json.dumps(state)

    def growths(self, group: int) -> int:
        """How often `resume` has added to that search's space or repeats."""
        return int(self.text(f"growths.{group}") or 0)

    def add_growth(self, group: int) -> None:
        self.written[f"growths.{group}"] = str(self.growths(group) + 1)

    def lessons(self, group: int) -> list[Lesson] | None:
        """As they were when the search began, so that it needs those runs no more."""
        stored: list[Lesson] | None = json.loads(self.text(f"lessons.{group}") or "null")
        return stored

    def set_lessons(self, group: int, lessons: list[Lesson]) -> None:
        self.written[f"lessons.{group}"] = json.dumps(lessons)

    def add_gpu_news(self, news: GpuNews) -> None:
        """Each has a row of its own, so that a long run never writes the earlier ones again."""
        self.written[f"usage.{news['at']:017.6f}"] = json.dumps(news)

    def git(self, version: str) -> GitState | None:
        stored: GitState | None = json.loads(self.text(f"git.{version}") or "null")
        return stored

    def set_git(self, version: str, state: GitState | None) -> None:
        self.written[f"git.{version}"] = json.dumps(state)

    def packages(self, group: int, machine: str) -> list[Packages]:
        """Oldest first. There are several if they changed between two dispatchers."""
        return list(json.loads(self.text(f"packages.{group}.{machine}") or "[]"))

    def add_packages(self, group: int, machine: str, found: Packages) -> None:
        known = self.packages(group, machine)
        if not known or {**known[-1], "since": 0} != {**found, "since": 0}:
            self.written[f"packages.{group}.{machine}"] = json.dumps([*known, found])
