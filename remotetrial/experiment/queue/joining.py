"""Finding the queue that suits a job, and getting the job ready to join it."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import attrs

from ... import system
from ...code.objects import Objects
from ...config import dump_machines
from ...config.settings import Config
from ...engine import GroupSpec, note_code
from ...model.machine import LOCAL
from ...model.secrets import variable_in
from ...record import Meta, Reader, Record, RunFolder, create_run, inbox
from ...record.finding import readers
from ...record.folder import JOURNAL, new_run_id, runs_home
from ...runner.wire import QUEUE
from ..running import with_todays_code

_ALL = "*"  # stands for every variable: jobs on this computer inherit them
_OF_A_TERMINAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|STY|WINDOW(ID)?|SSH_(CLIENT|CONNECTION)|.*_(TTY|PANE)"
    r"|(ITERM|TERM|GNOME_TERMINAL|KITTY|KONSOLE|VSCODE|WEZTERM|WT|XDG_SESSION)_.*"
)
_PATIENCE = 3.0


def _home() -> Path:
    home = runs_home().with_name("queues")
    home.mkdir(0o700, parents=True, exist_ok=True)
    return home


def try_door() -> IO[str] | None:
    """While it is open, no other process adds a job to a queue, or starts or ends one."""
    door = (_home() / "door").open("w")
    try:
        system.lock(door.fileno())
    except BlockingIOError:
        door.close()
        return None
    return door


@contextlib.contextmanager
def in_turn(tell: Callable[[str], None]) -> Iterator[None]:
    due = time.monotonic() + _PATIENCE
    while (door := try_door()) is None:
        if time.monotonic() > due:
            tell("Waiting for another `exec --detach`, which may be asking for a password.")
            due += 20 * _PATIENCE
        time.sleep(0.02)
    with door:
        yield


def fingerprint(terms: str, variables: Sequence[str]) -> str:
    """Two jobs may share a process only if theirs agree, since it has one set of variables.

    Some of those are secret, so the digest is short and slow to make.
    """
    names = {name for name in os.environ if not _OF_A_TERMINAL.fullmatch(name)}
    names = names.union(variables) if _ALL in variables else set(variables)
    values = json.dumps({name: os.environ.get(name) for name in sorted(names)})
    return hashlib.pbkdf2_hmac("sha256", values.encode(), terms.encode(), 50_000, 5).hex()


def queue_for(config: Config) -> RunFolder:
    """Call it `in_turn`. It makes one if there is none."""
    search, envs = config.search, (config.trial.env, *(each.env for each in config.machines))
    shared = config.run.unattended, search.concurrency, search.lost_after, system.host_name()
    terms = json.dumps([dump_machines(config.machines), *shared])
    secrets = {name for env in envs for name in map(variable_in, env.values()) if name}
    variables = {
        *secrets,
        *re.findall(r"(?:\$\{?|%(?=\w+%))([A-Za-z_]\w*)", config.run.on_end or ""),
    }
    if any(each.host == LOCAL for each in config.machines):
        variables.add(_ALL)
    key = terms, sorted(variables), fingerprint(terms, sorted(variables))
    if secrets <= os.environ.keys():  # one that is typed in may differ each time
        for reader in readers(RunFolder(each.parent) for each in _home().glob(f"*/{JOURNAL}")):
            if tuple(reader.meta.queue_key or ()) == key:
                return reader.folder
    for ended in _home().glob(f"{QUEUE}*"):  # on Windows a queue cannot remove its own open log
        if not (ended / JOURNAL).exists():
            shutil.rmtree(ended, ignore_errors=True)
    meta = Meta()
    meta.id, meta.is_queue, meta.queue_key = QUEUE + new_run_id(), True, key
    meta.unattended, meta.concurrency = config.run.unattended, search.concurrency
    meta.machines = dump_machines(config.machines)
    return create_run(_home() / meta.id, meta)


def prepare(job: RunFolder, config: Config, notify: Callable[[str], None]) -> None:
    """Stores the job's code and settings, as its own dispatcher would at its start."""
    with contextlib.closing(Record(job)) as record:
        spec = attrs.evolve(GroupSpec.of(config), job=record.id)
        if spec.lacks_code_on(config.machines):
            spec = with_todays_code(spec, job, notify)
        record.journal.save_group(1, spec.to_json())
        record.meta.machines = dump_machines(config.machines)
        asyncio.run(note_code(record, spec, lambda: _secrets(config)))
        record.journal.commit()


def _secrets(config: Config) -> set[str]:
    texts = [text for each in config.machines for text in (each.password, each.passphrase)]
    envs = config.trial.env, *(each.env for each in config.machines)
    names = [variable_in(text) for text in (*texts, *(v for e in envs for v in e.values())) if text]
    return {*filter(None, texts), *(os.environ.get(name, "") for name in names if name)}


def submit(job: RunFolder, queue: RunFolder) -> None:
    """Call it `in_turn`, on a live queue."""
    with Reader(job) as reader:
        run, snapshot = reader.meta.id, reader.groups()[1]["snapshot"]
    if snapshot:
        objects = Objects(job.objects)
        Objects(queue.objects).take_from(objects, objects.members(snapshot["manifest"]))
    inbox.ask(queue, {"op": "submit", "job": run})
