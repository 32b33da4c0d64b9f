"""Applies `remotetrial set` to a live run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..config import dump_machines, with_defaults
from ..errors import ConfigError
from ..record import Meta
from ..scheduler import Limited
from .groups import Group
from .machines.fleet import Fleet
from .reserves.reserves import Reserves
from .search import RunningSearch
from .turns import Turns


def apply_changes(
    changes: dict[str, Any],
    meta: Meta,
    turns: Turns,
    fleet: Fleet,
    reserves: Reserves,
    groups: Mapping[int, Group],
    searches: Mapping[int, RunningSearch],
) -> None:
    """`changes` are as `config.read_changes` gives them. A refusal changes nothing."""
    machines = changes.pop("machines", None)
    unattended = changes.pop("unattended", meta.unattended)
    live = [search for search in searches.values() if not search.done.is_set()]
    if not live and changes.keys() - {"concurrency"}:
        raise ConfigError("`trials` and `duration` belong to a search, and none is running.")
    if machines and meta.simulated:
        raise ConfigError("This run is a simulation, so its machines cannot change.")
    if machines and any(group.spec.lacks_code_on(machines) for group in groups.values()):
        raise ConfigError(
            "This run has no copy of `code`, because each of its machines had a `cwd`. Give "
            "the new ones a `cwd` too, or stop the run and use `resume --set machines=...`."
        )
    if machines:
        fleet.set_machines(with_defaults(machines, meta.machine_defaults))
        meta.machine_keys = {**meta.machine_defaults, "machines": dump_machines(machines)}
    if changes and live:
        live[-1].change(**changes)
        if "trials" in changes:
            live[-1].tell_of_a_small_space()
    if "concurrency" in changes and (not live or meta.concurrency):
        meta.concurrency = changes["concurrency"]
        turns.tell(Limited(None, meta.concurrency))
    reserves.set_seconds(unattended)
