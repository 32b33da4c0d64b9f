"""What the overrides of a `resume` make of a run's groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import attrs

from ..config import dump_config, dump_machine_keys, restore_config
from ..config.algorithms import BUDGET_SAMPLERS
from ..config.overrides import key_of
from ..config.settings import ENVIRONMENT, SEARCH, TRIAL, Config, SearchSettings
from ..engine import READING_KEYS, GroupSpec
from ..errors import ConfigError
from ..model.points import metric_in
from ..model.results import State
from ..record import Record
from ..search.growth import has_grown, obstacle

FIXED = {"search": "sampler", "goal": "goal", "warm_start": "warm_start"}
"""The keys that cannot change once there is a trial, and their fields in `SearchSettings`."""
GROWING = ("space", "repeat")  # they can only gain values
CODE_KEYS = ("code", "ignore_files", "cwd", "data")  # given any, the code is read again


class Revision:
    """Applies `resume --set`. Search keys go to `main`, and others to each group with work."""

    def __init__(
        self,
        record: Record,
        specs: Mapping[int, GroupSpec],
        main: int,
        config: Config,
        overrides: Sequence[str],
        notify: Callable[[str], None],
    ) -> None:
        self._record = record
        self._specs = dict(specs)
        self._main = main
        self._overrides = overrides
        self._keys = set(map(key_of, overrides))
        self.config = config
        self._grows = False
        if overrides:
            self._refuse_idle_keys()
            stored = dump_config(config) | record.meta.machine_keys
            self.config = restore_config(stored, overrides)
            self._refuse_idle_folders()
            self._refuse_fixed_keys()
            self._check_growth(notify)
            old_notes = restore_config(stored).notes
            for note in self.config.notes:
                if note not in old_notes:
                    notify(note)

    def changes(self, *keys: str) -> bool:
        return not self._keys.isdisjoint(keys)

    def _refuse_idle_keys(self) -> None:
        spec = self._specs[self._main]
        idle = set() if spec.search else SEARCH.keys.keys() - {"concurrency", "name"}
        if spec.function or not spec.search:
            idle |= {"command", "compat"}
        if spec.job and self.changes("nodes"):
            raise ConfigError("A job runs on one machine. For `nodes`, write a config.")
        if key := min(idle.intersection(self._keys), default=None):
            has = "searches over a function" if spec.search else "has only submitted trials"
            raise ConfigError(f"`{key}` would have no effect, as this run {has}. Leave it out.")

    def _refuse_idle_folders(self) -> None:
        old, new = self._specs[self._main].environment, self.config.environment
        if all(machine.cwd for machine in self.config.machines):
            if (self.changes("code") and new.code) or (self.changes("cwd") and new.cwd):
                raise ConfigError(
                    "Each machine of this run has a `cwd` of its own, which comes before `code` "
                    "and `cwd`. Change that, as in `--set machines.0.cwd=FOLDER`."
                )
        elif old.cwd and not (new.cwd or new.code):
            raise ConfigError("With no `cwd`, trials would have no files. Set `code` as well.")

    def _refuse_fixed_keys(self) -> None:
        if (old := self._specs[self._main].search) is None:
            return
        new, fixed = self.config.search, FIXED if self._record.reader.next_number() else {}
        if old.warm_start or new.warm_start:  # other runs' values were read by these at the start
            fixed = fixed | {key: key for key in ("warm_start", "goal", "metric")}
        if self._mends_objectives(old, new) and not old.warm_start:
            fixed = {key: field for key, field in fixed.items() if key != "goal"}
        for key, field in fixed.items():
            is_reordered = key == "goal" and old.criteria.objectives != new.criteria.objectives
            if is_reordered or getattr(old, field) != getattr(new, field):
                raise ConfigError(
                    f"`{key}` cannot change on resume, because the run's results depend on it. "
                    "Start a new run instead."
                )

    def _mends_objectives(self, old: SearchSettings, new: SearchSettings) -> bool:
        """Whether `goal` only replaces names that no trial has reported, as after a typo."""
        before, after = old.criteria.objectives, new.criteria.objectives
        if not before or [goal for _, goal in before] != [goal for _, goal in after]:
            return False
        gone = [name for (name, _), (now, _) in zip(before, after, strict=True) if name != now]
        rows = self._record.reader.trials(self._main)
        return all(metric_in(row.metrics, name) is None for row in rows for name in gone)

    def _check_growth(self, notify: Callable[[str], None]) -> None:
        old, new, reader = self._specs[self._main].search, self.config.search, self._record.reader
        if not (old and has_grown(old, new) and (reader.next_number() or reader.reserves())):
            return
        if why := obstacle(old, new):
            key = "repeat" if old.repeat != new.repeat else "space"
            is_budgeted = old.sampler.name in (*BUDGET_SAMPLERS, "pbt")
            warmly = f", which can learn from this one with `--set warm_start={reader.meta.id}`"
            raise ConfigError(
                f"`{key}` cannot change on resume in this way: {why}. It may gain values and wider "
                f"ranges. For any other change, start a new run{'' if is_budgeted else warmly}."
            )
        self._grows = True
        drawn = len({row.point for row in reader.trials(self._main)})
        if old.repeat == new.repeat and new.trials and drawn >= new.trials:
            notify(f"The run has had its {new.trials} `trials`. Raise that to try the new values.")
        if new.duration and reader.meta.search(self._main)["elapsed"] >= new.duration:
            notify("The run's `duration` is over. Raise that to start the new trials.")
        if new.storage:
            notify("A study in `storage` cannot grow, so a new one there gets all the trials.")

    def specs(self, retry_failed: bool) -> dict[int, GroupSpec]:
        """The groups that it changes. They have no snapshot if the code is to be read again."""
        if not self._overrides:
            return {}
        states: list[State] = ["waiting", "running"]
        states += ["failed"] if retry_failed else []
        others = {row.group for state in states for row in self._record.reader.trials(state=state)}
        others |= {number for number, spec in self._specs.items() if spec.search}
        shared = [text for text in self._overrides if key_of(text) in TRIAL.keys | ENVIRONMENT.keys]
        configs = {
            number: restore_config(dump_config(self._specs[number].to_config()), shared)
            for number in others - {self._main}
        }
        configs[self._main] = self.config
        keep = not self.changes(*CODE_KEYS)
        return {n: _changed(self._specs[n], config, keep) for n, config in configs.items()}

    def reading_keys(self, group: int) -> list[str]:
        """The given keys that say how a group's values are read."""
        given = [key for key in READING_KEYS if self.changes(key)]
        old, new = self._specs[self._main].search, self.config.search
        names = [each and (each.counted_metric, each.criteria.objectives) for each in (old, new)]
        if old and names[0] != names[1] and "metric" not in given:
            given.append("metric")  # a `goal` may name it
        return given if group == self._main else [key for key in given if key in TRIAL.keys]

    def store(self) -> None:
        """Commits the changes that belong to the run as a whole."""
        meta, search = self._record.meta, self.config.search
        if not self._overrides:
            return
        meta.machine_keys = dump_machine_keys(self.config)
        meta.unattended, meta.on_end = self.config.run.unattended, self.config.run.on_end
        if self.changes("name"):
            meta.name = search.name
        has_search = self._specs[self._main].search is not None
        if self.changes("concurrency") and (meta.concurrency or not has_search):
            meta.concurrency = search.concurrency  # a pool's own
        if self._grows:  # in one commit with the space, by which the search finds its place again
            meta.add_growth(self._main)
            grown = attrs.evolve(self._specs[self._main], search=search)
            self._record.journal.save_group(self._main, grown.to_json())
        if self.changes("trials", "duration", "target", *GROWING):  # `stop` may have ended it
            meta.set_search(self._main, {**meta.search(self._main), "stopped": False})
        if self.changes("env", "timeout"):
            self._override_own_settings()
        self._record.journal.commit()

    def _override_own_settings(self) -> None:
        """A submitted trial carries these itself, and its own would win over its group's."""
        paths = (
            text.partition("=")[0].strip() for text in self._overrides if key_of(text) == "env"
        )
        names = {path.partition(".")[2] for path in paths}  # an empty one stands for all
        for row in self._record.reader.trials():
            if row.state in ("waiting", "running", "failed") and (call := dict(row.call or {})):
                if self.changes("timeout"):
                    call.pop("timeout", None)
                env = {n: v for n, v in call.pop("env", {}).items() if names.isdisjoint(["", n])}
                row.call = {**call, "env": env} if env else call
                self._record.journal.save_trial(row)


def _changed(spec: GroupSpec, config: Config, keep_code: bool) -> GroupSpec:
    new, snapshot = config.environment, spec.snapshot if keep_code else None
    if spec.search and not spec.function:
        fresh = GroupSpec.of(config)
        return attrs.evolve(fresh, snapshot=snapshot, job=spec.job, start_from=spec.start_from)
    search = spec.search and config.search
    return attrs.evolve(spec, trial=config.trial, environment=new, snapshot=snapshot, search=search)
