"""One trial of an earlier run as a run of its own: the same point, on the same code."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Sequence

import attrs

from ..code.objects import Objects
from ..code.snapshot import Snapshot
from ..config import dump_config, restore_config
from ..config.overrides import key_of
from ..config.settings import SEARCH, Config
from ..engine import GroupSpec, template
from ..errors import ConfigError
from ..model.machine import DEFAULT_WORK_DIR
from ..model.space import Points
from ..model.wording import deleted_text
from ..record import Reader, Record, RunFolder
from ..record.rows import TrialRow
from . import running
from .edits import edited_file
from .revision import CODE_KEYS

_MARK = "-rerun"
_KEPT = ("goal", "metric", "lost_after")  # of the search's keys


def spec_of(reader: Reader, row: TrialRow) -> GroupSpec:
    """Its group, with its own call and the version of the code that it ran."""
    spec = GroupSpec.from_json(reader.groups()[row.group])
    if spec.transient:
        raise ConfigError(
            f"Trial {row.number} came from an executor, Optuna, joblib or Hydra, and cannot run "
            "without the program that submitted it."
        )
    attempt = reader.last_attempt(row.number)
    ran = attempt.places[0].get("ran") if attempt else None
    if spec.snapshot and ran and ran["code"] not in (None, spec.snapshot.version):
        if (manifest := Objects(reader.folder.objects).manifest(str(ran["code"]))) is None:
            raise ConfigError(
                f"The code that trial {row.number} ran is gone from the run's folder."
            )
        spec = attrs.evolve(spec, snapshot=Snapshot(manifest))
    call = dict(row.call or spec.call or {})
    env = {**spec.trial.env, **call.pop("env", {})}
    trial = attrs.evolve(spec.trial, env=env, timeout=call.pop("timeout", spec.trial.timeout))
    return attrs.evolve(spec, trial=trial, call=call)


def create_rerun(
    reader: Reader,
    number: int,
    overrides: Sequence[str],
    path: str | os.PathLike[str] | None,
    *,
    continues: bool,
) -> tuple[RunFolder, Config, GroupSpec]:
    row = reader.trial(number)
    old = spec_of(reader, row)
    if old.function and row.call and any(key_of(text) == "space" for text in overrides):
        raise ConfigError("A submitted function's arguments cannot be changed. Submit it again.")
    keys = {
        k: v for k, v in dump_config(old.to_config()).items() if k not in SEARCH.keys or k in _KEPT
    }
    keys |= {"space": [row.parameters], "machines": reader.meta.machines or None}
    keys |= {"unattended": reader.meta.unattended, "on_end": reader.meta.on_end}
    keys["name"] = f"{(reader.meta.name or reader.meta.id).removesuffix(_MARK)}{_MARK}"
    source = None
    if continues:
        if row.machine is None or row.state == "running":
            raise ConfigError(
                f"Trial {number} is {row.state}, so there is nothing to continue yet."
            )
        if (last := reader.last_attempt(number)) and last.places[0].get("was_deleted"):
            raise ConfigError(deleted_text(number))
        changed = set(map(key_of, overrides))
        if old.trial.resume_command and "command" in changed and "resume_command" not in changed:
            raise ConfigError("With `--continue` it runs its `resume_command`. Change that one.")
        machine = reader.meta.known_machines[row.machine]
        source = (
            f"{machine.get('work_dir', DEFAULT_WORK_DIR)}/runs/{reader.meta.id}/trials/{number}"
        )
        keys["machines"] = [machine] if old.trial.nodes == 1 else keys["machines"]
    config = restore_config({k: v for k, v in keys.items() if v is not None}, overrides)
    config = attrs.evolve(config, is_job=reader.meta.is_job)
    _check_point(row, config)
    spec = attrs.evolve(old, trial=config.trial, environment=config.environment, study=None)
    spec = attrs.evolve(spec if old.function else GroupSpec.of(config), search=config.search)
    snapshot = None if any(key_of(text) in CODE_KEYS for text in overrides) else old.snapshot
    code = old.environment.code
    if snapshot and code and (name := edited_file(reader, code, snapshot.manifest)):
        note = (
            f"{name} has changed since. For today's code, add: --set code={shlex.quote(str(code))}"
        )
        config = attrs.evolve(config, notes=(*config.notes, note))
    folder = running.create(config, path, simulate=reader.meta.simulated)
    spec = attrs.evolve(spec, snapshot=snapshot, start_from=source)
    return folder, config, _furnish(folder, spec, reader)


def _check_point(row: TrialRow, config: Config) -> None:
    """With a mistyped name the same point would run again, and look like a new result."""
    space = config.search.space
    if not (isinstance(space, Points) and len(space.points) == 1 and config.command):
        return
    added = [name for name in space.points[0] if name not in row.parameters]
    if unused := template(config.command, bool(config.compat)).unused(added):
        known = ", ".join(row.parameters) or "none"
        raise ConfigError(f"Trial {row.number} has no parameter `{unused[0]}`. It has: {known}.")


def _furnish(folder: RunFolder, spec: GroupSpec, old: Reader) -> GroupSpec:
    """Gives the new run the stored files that it needs, and what is known of their origin."""
    theirs, digests = Objects(old.folder.objects), list((spec.call or {}).get("objects", ()))
    with contextlib.closing(Record(folder)) as record:
        if snapshot := spec.snapshot:
            digests += theirs.members(snapshot.manifest)
            record.meta.versions = [snapshot.version]
            record.meta.set_git(snapshot.version, old.meta.git(snapshot.version))
        record.meta.resolutions, record.meta.images = old.meta.resolutions, old.meta.images
        record.meta.data_versions = old.meta.data_versions
        Objects(folder.objects).take_from(theirs, digests)
        spec = attrs.evolve(spec, job=record.id if record.meta.is_job else None)
        record.journal.commit()
    return spec
