"""The facts about a run as a whole, which the journal's `meta` table holds as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Generic, NotRequired, TypeAlias, TypedDict, TypeVar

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


class SearchState(TypedDict):
    elapsed: float
    stopped: bool
    at: NotRequired[float]  # when `elapsed` was noted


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
    free_gpus = _Key[dict[str, list[int | str]]]({})  # by machine, those that were ever free
    live = _Key[Published]({"waiting": [], "undrawn": 0, "machines": []})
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
