"""`resume` keeps the stored config and code. This tells of the edits that it would pass over."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..code.objects import Objects
from ..config import dump_config, read_config
from ..config.overrides import key_of
from ..engine import GroupSpec
from ..errors import ConfigError, RunError
from ..record import Reader
from ..search.growth import obstacle
from .revision import CODE_KEYS, FIXED, GROWING


def passed_over(
    reader: Reader, overrides: Sequence[str], retry_failed: bool, spell: Callable[[list[str]], str]
) -> Iterator[str]:
    """Messages. `spell` writes `KEY=VALUE` texts as the caller's user would give them."""
    if lines := list(_unapplied_edits(reader, overrides, spell)):
        yield "\n".join(lines)
    if not retry_failed and (message := _unused_code(reader, overrides)):
        yield message


def _unapplied_edits(
    reader: Reader, overrides: Sequence[str], spell: Callable[[list[str]], str]
) -> Iterator[str]:
    source = reader.meta.source
    try:
        # An older file can differ only by the `--set` that the run began with.
        if not source or Path(source).stat().st_mtime <= reader.meta.created:
            return
        config = read_config(source)
    except (OSError, ConfigError):  # the run does not need it
        return
    written = {**dump_config(config), **config.machine_defaults}
    given = set(map(key_of, overrides))
    edits = {key: value for key, value in _edits(reader, written).items() if key not in given}
    if not edits:
        return
    yield f"{source} now differs from the run's config, which `resume` keeps."
    fixed = [key for key in FIXED if key in edits and reader.next_number()]
    if (group := reader.main_group()) is not None and reader.next_number():
        old = GroupSpec.from_json(reader.groups()[group]).search
        if old and obstacle(old, config.search):
            fixed += [key for key in GROWING if key in edits]
    if words := [
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in edits.items()
        if key not in fixed
    ]:
        yield f"  To follow the file, add: {spell(words)}"
    if fixed:
        yield f"  A change of {', '.join(f'`{key}`' for key in fixed)} needs a new run."


def _edits(reader: Reader, written: dict[str, Any]) -> dict[str, Any]:
    """The file's values that the run neither began with nor has now. None for a removed key."""
    written = json.loads(json.dumps(written))  # as the journal would hold it
    defaults = reader.meta.machine_defaults
    first = now = {**(reader.meta.config or {}), **defaults}
    if (group := reader.main_group()) is not None:
        now = {**reader.groups()[group]["config"], **defaults, "machines": reader.meta.machines}
        now |= {"unattended": reader.meta.unattended, "on_end": reader.meta.on_end}
    return {
        key: written.get(key)
        for key in {**first, **written}
        if written.get(key) not in (first.get(key), now.get(key))
        and not (key == "machines" and reader.meta.simulated)
    }


def _unused_code(reader: Reader, overrides: Sequence[str]) -> str | None:
    """Names a file that was edited after the run took its copy, if trials may yet start."""
    group = reader.main_group()
    if group is None or (reader.state() == "finished" and not overrides):
        return None
    spec = reader.groups()[group]
    if not spec["snapshot"] or any(key_of(each) in CODE_KEYS for each in overrides):
        return None
    if name := edited_file(reader, Path(spec["config"]["code"]), spec["snapshot"]["manifest"]):
        return (
            f"{name} has changed, but `resume` keeps the run's copy of the code, so that "
            "its results can be compared. To take today's, set `code` again."
        )
    return None


def edited_file(reader: Reader, code: Path, manifest: str) -> str | None:
    """One of the copied files that has changed since, other than the config."""
    created, config_file = reader.meta.created, os.path.realpath(reader.meta.source or "")
    with contextlib.suppress(RunError):  # the run itself will say so
        for name, digest in Objects(reader.folder.objects).files(manifest).items():
            path = code / name
            if _was_edited(path, digest, created) and str(path.resolve()) != config_file:
                return name
    return None


def _was_edited(path: Path, digest: str, since: float) -> bool:
    try:
        if not path.is_file() or path.stat().st_mtime <= since:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() != digest
    except OSError:
        return False
