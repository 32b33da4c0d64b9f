"""A run's machines where they are not simply the config's: simulated ones, and past ones."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from ..config import read_machines, restore_config
from ..config.settings import Config
from ..errors import ConfigError
from ..model.machine import DEFAULT_WORK_DIR, Machine
from ..record import Reader, RunFolder

_FEWEST = 2  # hosts, and GPUs on each
_KEPT = ("trials_per_gpu", "use_active_gpu", "gpu_indices", "slots", "leave_free", "env")


@contextlib.contextmanager
def simulated(folder: RunFolder, config: Config) -> Iterator[list[Machine]]:
    """One host for each machine, with that machine's limits and none of its paths."""
    from ..testing.hosts import hosts_in

    models = list(config.machines)
    count = max(config.trial.nodes, _FEWEST if models[0].host == "local" else 1, len(models))
    models += models[-1:] * (count - len(models))
    indices = [index + 1 for machine in models for index in machine.gpu_indices or ()]
    gpus = max(_FEWEST, config.trial.gpus or 0, *indices)
    with hosts_in(folder.path / "simulated", count, gpus) as hosts:
        yield [
            attrs.evolve(host, **{key: getattr(model, key) for key in _KEPT})
            for host, model in zip(hosts, models, strict=True)
        ]


@contextlib.contextmanager
def machines_of(
    reader: Reader, running: Sequence[Machine] = ()
) -> Iterator[dict[str, Machine | ConfigError]]:
    """Each machine on which a run may have left files, by the name that its results use.

    An error stands for one whose key file has gone. A simulated run's hosts are started for the
    while, unless they are `running` already.
    """
    known = reader.meta.known_machines
    if not (known and reader.meta.simulated):
        yield {name: _read(keys) for name, keys in known.items()}
        return
    # The hosts may come back on other ports, and whoever has the old ones now is not ours.
    with contextlib.ExitStack() as stack:
        config = restore_config(reader.meta.config or {})
        hosts = running or stack.enter_context(simulated(reader.folder, config))
        by_folder = {_host_folder(host.work_dir): host for host in hosts}
        gone = ConfigError("this simulated host is no longer part of the run.")
        yield {
            name: by_folder.get(_host_folder(keys.get("work_dir", "")), gone)
            for name, keys in known.items()
        }


def machines_used(reader: Reader) -> dict[str, Machine | ConfigError]:
    """Of a run that is no simulation, each under a name that is the same for the same disk.

    They are those that were sent a trial, or were still connected at the run's end.
    """
    last = reader.meta.live["machines"]
    names = {each["name"] for each in last if each["state"] not in ("failed", "unreachable")}
    names |= {place["machine"] for each in reader.attempts() for place in each.places}
    with machines_of(reader) as found:
        return {_label(name, machine): machine for name, machine in found.items() if name in names}


def _label(name: str, machine: Machine | ConfigError) -> str:
    """Slurm jobs have names of their own, and their login node's disk."""
    if isinstance(machine, ConfigError):
        return name
    is_usual = machine.work_dir == DEFAULT_WORK_DIR
    return machine.name if is_usual else f"{machine.name} ({machine.work_dir})"


def _host_folder(work_dir: str) -> str:
    return PurePath(work_dir).parent.name


def _read(keys: Mapping[str, Any]) -> Machine | ConfigError:
    try:
        return read_machines([keys])[0]
    except ConfigError as error:
        return error
