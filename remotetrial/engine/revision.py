"""What the overrides of a `resume` make of a run's jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from ..config import dump_config, restore_config
from ..config.keys import ENVIRONMENT, SEARCH, TRIAL
from ..config.overrides import key_of
from ..errors import ConfigError
from ..model.results import State
from ..model.settings import Config
from .jobs import JobSpec
from .run import Run
from .searching import reopen

FIXED = {"space": "space", "search": "sampler", "goal": "goal", "metric": "metric"}
"""The keys that cannot change once there is a trial, and their fields in `SearchSettings`."""


class Revision:
    """Trial and environment keys apply to every job with work left, and the rest to `main`."""

    def __init__(
        self,
        run: Run,
        specs: Mapping[int, JobSpec],
        main: int,
        config: Config,
        overrides: Sequence[str],
    ) -> None:
        self._run = run
        self._specs = dict(specs)
        self._main = main
        self._overrides = overrides
        self._keys = set(map(key_of, overrides))
        self.config = config
        if overrides:
            self._refuse_idle_keys()
            stored, defaults = dump_config(config), run.reader.meta("machine_defaults")
            self.config = restore_config(stored, overrides, defaults)
            self._refuse_fixed_keys()
            old_notes = restore_config(stored, (), defaults).notes
            for note in self.config.notes:
                if note not in old_notes:
                    run.notice(note)

    def changes(self, *keys: str) -> bool:
        return not self._keys.isdisjoint(keys)

    def _refuse_idle_keys(self) -> None:
        spec = self._specs[self._main]
        idle = set() if spec.search else SEARCH.keys.keys() - {"concurrency", "name"}
        if spec.function or not spec.search:
            idle |= {"command", "compat"}
        if key := min(idle.intersection(self._keys), default=None):
            has = "searches over a function" if spec.search else "has only submitted trials"
            raise ConfigError(f"`{key}` would have no effect, as this run {has}. Leave it out.")

    def _refuse_fixed_keys(self) -> None:
        search = self._specs[self._main].search
        for key, field in FIXED.items() if search and self._run.reader.next_number() else ():
            if getattr(search, field) != getattr(self.config.search, field):
                raise ConfigError(
                    f"`{key}` cannot change on resume, because the run's results depend on it. "
                    "Start a new run instead."
                )

    def specs(self, retry_failed: bool) -> dict[int, JobSpec]:
        """The jobs that it changes. One whose `code` has changed has no snapshot."""
        if not self._overrides:
            return {}
        states: list[State] = ["waiting", "running"]
        states += ["failed"] if retry_failed else []
        others = {row.job for state in states for row in self._run.reader.trials(state=state)}
        others |= {number for number, spec in self._specs.items() if spec.search}
        shared = [text for text in self._overrides if key_of(text) in TRIAL.keys | ENVIRONMENT.keys]
        configs = {
            number: restore_config(dump_config(self._specs[number].to_config()), shared)
            for number in others - {self._main}
        }
        configs[self._main] = self.config
        return {number: _changed(self._specs[number], each) for number, each in configs.items()}

    def record(self) -> None:
        """The changes that belong to the run as a whole."""
        run, search = self._run, self.config.search
        if not self._overrides:
            return
        run.journal.set_meta("machine_defaults", self.config.machine_defaults)
        if self.changes("name"):
            run.journal.set_meta("name", search.name)
        has_search = self._specs[self._main].search is not None
        if self.changes("concurrency") and (run.reader.meta("concurrency") or not has_search):
            run.journal.set_meta("concurrency", search.concurrency)  # a pool's own
        if self.changes("trials", "duration"):
            reopen(run, self._main)
        run.journal.commit()


def _changed(spec: JobSpec, config: Config) -> JobSpec:
    old, new = spec.environment, config.environment
    same_code = (old.code, old.ignore_files) == (new.code, new.ignore_files)
    snapshot = spec.snapshot if same_code else None
    if spec.search and not spec.function:
        return attrs.evolve(JobSpec.of(config), snapshot=snapshot)
    search = spec.search and config.search
    return attrs.evolve(spec, trial=config.trial, environment=new, snapshot=snapshot, search=search)
