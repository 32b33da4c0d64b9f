"""What `--simulate` puts in place of a config's machines."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import attrs

from .model.machine import Machine
from .model.settings import Config
from .record import RunFolder

_FEWEST = 2  # hosts, and GPUs on each
_KEPT = ("trials_per_gpu", "use_active_gpu", "gpu_indices", "slots", "leave_free", "env")


@contextlib.contextmanager
def simulated(folder: RunFolder, config: Config) -> Iterator[list[Machine]]:
    """One host for each machine, with that machine's limits and none of its paths."""
    from .testing.hosts import hosts_in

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
