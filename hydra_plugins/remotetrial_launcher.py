"""`hydra/launcher=remotetrial`. Every Hydra app imports this, so the rest waits for a launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from remotetrial.api.keywords import EnvironmentKeys, TrialKeys

if TYPE_CHECKING:
    from remotetrial.integrations._hydra import Sweep

_KEYS = ["machines", "concurrency", "dir", *EnvironmentKeys.__annotations__]
_KEYS += TrialKeys.__annotations__

# A dict, since a dataclass would travel in each job's config to machines that lack this module.
ConfigStore.instance().store(
    group="hydra/launcher",
    name="remotetrial",
    provider="remotetrial",
    node={
        "_target_": f"{__name__}.RemotetrialLauncher",
        **dict.fromkeys(_KEYS),
        "code": ".",
        "env": {},
        "artifacts": ["**"],
    },
)


class RemotetrialLauncher(Launcher):
    """Runs each job of a multirun as a trial, and brings its output folder back."""

    def __init__(self, **keys: Any) -> None:
        self._keys = {
            key: OmegaConf.to_container(value, resolve=True)
            if OmegaConf.is_config(value)
            else value
            for key, value in keys.items()
        }
        self._sweep: Sweep | None = None

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._app = hydra_context, task_function, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from remotetrial import Error
        from remotetrial.integrations._hydra import Sweep

        try:
            self._sweep = self._sweep or Sweep(self._keys, *self._app)
            return self._sweep.launch(job_overrides, initial_job_idx)
        except Error as error:  # Hydra would show it under a traceback of its own
            raise SystemExit(f"remotetrial: {error}") from None
