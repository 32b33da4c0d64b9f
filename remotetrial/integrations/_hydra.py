"""The work of the Hydra launcher. Configs are composed here, and each job runs as a trial."""

from __future__ import annotations

import contextlib
import copy
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict, read_write

from ..api import outcomes
from ..api.client import parts_of
from ..api.keywords import TrialKeys
from ..api.pickling import Invocation
from ..api.pool import Pool
from ..api.trials import Submission, submit
from ..config import read_trial
from ..inside import hydra_script
from ._hydra_script import TopLevel

_LOG = logging.getLogger("hydra_plugins.remotetrial_launcher")  # Hydra shows its plugins' logs
_LOG_START = 1 << 20  # how much of a job's log is searched for a warning about its start


class Sweep:
    """One multirun of a Hydra app.

    One pool serves all the batches of a sweep. Hydra has no hook to close it; exiting does.
    """

    def __init__(
        self, keys: Mapping[str, Any], context: HydraContext, task: TaskFunction, config: DictConfig
    ) -> None:
        hydra_script.stop_at_entry()  # a job that runs the script's top level must not launch again
        self._context = context
        self._task = task
        self._config = config
        trial = {key: value for key, value in keys.items() if key in TrialKeys.__annotations__}
        self._settings = read_trial(trial, _LOG.warning)
        self._folder = Path(str(config.hydra.sweep.dir)).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        rest = {key: value for key, value in keys.items() if key not in trial}
        if rest.get("cwd") and rest.get("code") == ".":  # the launcher's default
            del rest["code"]
        self._pool = Pool(**rest)
        self._session, self._planner = parts_of(self._pool)
        if not Path.cwd().is_relative_to(self._folder):  # outputs are never a later sweep's code
            (self._folder / ".remotetrialignore").write_text("*\n")
        self._snapshot = self._planner.snapshot()
        code = None if rest.get("cwd") else rest.get("code")
        self._top_level = TopLevel(task, Path(code or ".").expanduser(), _LOG.warning)
        self._warned: set[str] = set()

    def launch(self, batch: Sequence[Sequence[str]], first: int) -> list[JobReturn]:
        setup_globals()
        configure_log(self._config.hydra.hydra_logging, self._config.hydra.verbose)
        _LOG.info(f"Launching {len(batch)} jobs with remotetrial, in {self._pool.dir}")
        try:
            jobs = [self._submit(list(each), number) for number, each in enumerate(batch, first)]
            return [self._collect(*job) for job in jobs]
        except BaseException:
            self._pool.close()
            raise

    def _submit(self, overrides: list[str], number: int) -> tuple[DictConfig, Submission]:
        own = [each for each in filter_overrides(overrides) if not each.startswith("hydra/")]
        _LOG.info(f"\t#{number} : {' '.join(own)}")
        config = self._context.config_loader.load_sweep_config(self._config, overrides)
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        # The top level comes first: it runs as it is unpickled, before the rest imports anything.
        top_level = self._top_level, self._top_level.anchor
        arguments = *top_level, Singleton.get_state(), self._context, self._task, config
        invocation = Invocation(_job(), arguments, {}, wants_error=True, parts=[self._task])
        parameters = {name: value for name, _, value in (each.partition("=") for each in own)}
        task = self._planner.function(invocation, parameters, self._settings, self._snapshot)
        return config, submit(self._session, task)

    def _collect(self, config: DictConfig, submission: Submission) -> JobReturn:
        submission.over.block()
        result, run = submission.record(), submission.session.folder
        if result.state == "failed" and not result.attempts:  # no machine can run such a job
            raise outcomes.failure(run, result)
        self._repeat_warning(run.stream(result.number, "stderr"), config.hydra.job.num)
        outputs = run.trial(result.number) / "artifacts"
        if outputs.is_dir():
            shutil.copytree(outputs, self._folder, dirs_exist_ok=True, copy_function=shutil.move)
            shutil.rmtree(outputs)
        output_dir = str(self._folder / str(config.hydra.sweep.subdir))
        with read_write(config.hydra.runtime), open_dict(config.hydra.runtime):
            config.hydra.runtime.output_dir = output_dir
        chdir = config.hydra.job.chdir
        chdir = not version.base_at_least("1.2") if chdir is None else chdir
        job = JobReturn(
            overrides=list(config.hydra.overrides.task),
            cfg=_without_hydra(config),
            hydra_cfg=DictConfig({"hydra": config.hydra}),
            working_dir=output_dir if chdir else str(Path.cwd()),
            task_name=config.hydra.job.name,
        )
        try:
            job.return_value, job.status = submission.returned(), JobStatus.COMPLETED
        except Exception as error:
            _LOG.error(f"Job #{config.hydra.job.num}: {error.__cause__ or error}")
            job.return_value, job.status = error, JobStatus.FAILED
        return job

    def _repeat_warning(self, log: Path, number: int) -> None:
        """Shows here, once, that a job could not run the script's top level."""
        with contextlib.suppress(OSError), log.open(encoding="utf-8", errors="replace") as file:
            for line in file.read(_LOG_START).splitlines():
                if line.startswith(hydra_script.FAILED) and line not in self._warned:
                    self._warned.add(line)
                    _LOG.warning(f"Job #{number}: {line}")


def _without_hydra(config: DictConfig) -> DictConfig:
    own = copy.deepcopy(config)
    with read_write(own), open_dict(own):
        del own["hydra"]
    return own


def _job() -> Callable[..., Any]:
    """A nested function is pickled whole, so the machines need Hydra and not this module."""

    def run(
        local_values: dict[str, Any],
        anchor: Callable[[], None],
        state: Any,
        context: HydraContext,
        task: TaskFunction,
        config: DictConfig,
    ) -> Any:
        import os

        from hydra.core.utils import run_job

        hydra_script.replace_globals([anchor, task], local_values)
        Singleton.set_state(state)
        setup_globals()
        config.hydra.sweep.dir = os.environ["REMOTETRIAL_OUTPUT_DIR"]
        with read_write(config.hydra.runtime):
            config.hydra.runtime.cwd = os.getcwd()
        job = run_job(task, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
        return job.return_value  # raises what the task raised

    return run
