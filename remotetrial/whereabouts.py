"""The machines on which a run, live or long ended, may have left files."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from .config import read_machines, restore_config
from .errors import ConfigError
from .model.machine import Machine
from .record import Reader
from .simulation import simulated


@contextlib.contextmanager
def machines_of(
    reader: Reader, running: Sequence[Machine] = ()
) -> Iterator[dict[str, Machine | ConfigError]]:
    """By the names that its results use. An error stands for one whose key file has gone.

    A simulated run's hosts are started for the while, unless they are `running` already.
    """
    known = reader.meta("known_machines") or {}
    if not (known and reader.meta("simulated")):
        yield {name: _read(keys) for name, keys in known.items()}
        return
    # The hosts may come back on other ports, and whoever has the old ones now is not ours.
    with contextlib.ExitStack() as stack:
        config = restore_config(reader.meta("config"))
        hosts = running or stack.enter_context(simulated(reader.folder, config))
        by_folder = {_host_folder(host.work_dir): host for host in hosts}
        gone = ConfigError("this simulated host is no longer part of the run.")
        yield {
            name: by_folder.get(_host_folder(keys.get("work_dir", "")), gone)
            for name, keys in known.items()
        }


def _host_folder(work_dir: str) -> str:
    return PurePath(work_dir).parent.name


def _read(keys: Mapping[str, Any]) -> Machine | ConfigError:
    try:
        return read_machines([keys])[0]
    except ConfigError as error:
        return error
