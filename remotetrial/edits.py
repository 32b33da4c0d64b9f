"""`resume` keeps the stored config. This tells of edits to the file that it would pass over."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .config import dump_config, read_config
from .config.keys import CONFIG
from .errors import ConfigError
from .record import Reader

_FIXED = ("space", "search", "goal", "metric")  # once there is a trial


def unapplied_edits(
    reader: Reader, overrides: Sequence[str], spell: Callable[[list[str]], str]
) -> Iterator[str]:
    """`spell` writes `KEY=VALUE` texts as the caller's user would give them."""
    source = reader.meta("source")
    try:
        # An older file can differ only by the `--set` that the run began with.
        if not source or Path(source).stat().st_mtime <= reader.meta("created"):
            return
        written = dump_config(read_config(source))
    except (OSError, ConfigError):  # the run does not need it
        return
    given = {CONFIG.find(each.partition("=")[0].partition(".")[0]) for each in overrides}
    edits = {key: value for key, value in _edits(reader, written).items() if key not in given}
    if not edits:
        return
    yield f"{source} now differs from the run's config, which `resume` keeps."
    fixed = [key for key in _FIXED if key in edits and reader.next_number()]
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
    first = now = reader.meta("config")
    if (job := reader.main_job()) is not None:
        now = {**reader.jobs()[job]["config"], "machines": reader.meta("machines")}
    return {
        key: written.get(key)
        for key in {**first, **written}
        if written.get(key) not in (first.get(key), now.get(key))
        and not (key == "machines" and reader.meta("simulated"))
    }
