"""Applies `remotetrial set` to a live run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs

from ..config import dump_machines, read_changes, with_defaults
from ..errors import ConfigError
from ..model.machine import Machine
from ..record import Meta
from ..scheduler import Limited
from .live_run import LiveRun
from .machines.fleet import Fleet


def apply_changes(run: LiveRun, typed: Sequence[str]) -> None:
    """Each of `typed` is KEY=VALUE. A refusal changes nothing."""
    meta, fleet = run.record.meta, run.fleet
    changes = read_changes(typed, _machine_keys_now(meta))
    machines = changes.pop("machines", None)
    defaults = changes.pop("defaults", None)
    if is_held := changes.get("concurrency") == 0:  # no config could say so, so it is not stored
        del changes["concurrency"]
    unattended = changes.pop("unattended", meta.unattended)
    live = [search for search in run.searches.values() if not search.done.is_set()]
    if not live and changes.keys() - {"concurrency"}:
        raise ConfigError(
            "`trials`, `duration` and `target` belong to a search, and none is running."
        )
    if "target" in changes and not live[-1].settings.goal:
        raise ConfigError("`target` needs a `goal`, and this search has none.")
    if machines and meta.simulated and defaults is None:
        raise ConfigError("This run is a simulation, so its machines cannot change.")
    if machines and any(group.spec.lacks_code_on(machines) for group in run.groups.values()):
        raise ConfigError(
            "This run has no copy of `code`, because each of its machines had a `cwd`. Give "
            "the new ones a `cwd` too, or stop the run and use `resume --set machines=...`."
        )
    if machines:
        if defaults is not None:  # they were read from the record, which holds no password
            machines = [_with_login(each, fleet) for each in machines]
        defaults = meta.machine_defaults if defaults is None else defaults
        _check_gpus_remain(machines, fleet)
        fleet.set_machines(with_defaults(machines, defaults))
        if not meta.simulated:
            meta.machine_keys = {**defaults, "machines": dump_machines(machines)}
    if changes and live:
        live[-1].change(**changes)
        if "trials" in changes:
            live[-1].tell_of_a_small_space()
    if "concurrency" in changes and (not live or meta.concurrency):
        meta.concurrency = changes["concurrency"]
    if is_held or "concurrency" in changes:
        run.turns.tell(Limited(None, 0 if is_held else meta.concurrency))
    run.reserves.set_seconds(unattended)


def _check_gpus_remain(machines: Sequence[Machine], fleet: Fleet) -> None:
    """A run that could never start a trial again would end as failed."""

    def usable(machine: Machine) -> float:
        if not ((host := fleet.hosts.get(machine.name)) and host.gpus):
            return math.inf
        indices = machine.gpu_indices
        allowed = sum(indices is None or gpu.index in indices for gpu in host.gpus.values())
        return min(allowed, len(host.gpus) - machine.leave_free)

    needs = (group.request.gpus for group in fleet.groups.values())
    if max(map(usable, machines)) < max(
        (1 if n is None else n for n in needs if n != 0), default=-math.inf
    ):
        raise ConfigError(
            "That would leave no machine enough GPUs for a trial. To hold the run for a while, use "
            "`set concurrency=0`, or `release`."
        )


def _machine_keys_now(meta: Meta) -> dict[str, Any]:
    """What a change of a machine's key is laid over. A pool and a simulation have no listing."""
    return (
        meta.machine_keys
        if meta.machine_keys and not meta.simulated
        else {"machines": meta.machines}
    )


def _with_login(machine: Machine, fleet: Fleet) -> Machine:
    old = next((each.machine for each in fleet if each.machine.name == machine.name), machine)
    return attrs.evolve(machine, password=old.password, passphrase=old.passphrase)
