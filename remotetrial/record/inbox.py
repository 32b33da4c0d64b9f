"""Requests to a live run from another terminal, as files in its folder: no port, no socket."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from .. import system
from ..errors import ConfigError, Error, RunError, UnreachableError
from .folder import RunFolder

_PATIENCE = 30.0
_NFS_CACHES = 60.0  # each of two hosts may see a new file 30 s late


class InboxRequest(TypedDict):
    op: Literal["stop", "cancel", "set", "submit", "release"]
    trial: NotRequired[int]  # to cancel
    changes: NotRequired[list[str]]  # to set, each as `KEY=VALUE`
    job: NotRequired[str]  # the id of the run to submit to a queue
    target: NotRequired[str]  # to release, as `MACHINE[:GPUS]`
    seconds: NotRequired[float | None]
    when_done: NotRequired[bool]


def ask(folder: RunFolder, request: InboxRequest) -> None:
    """Waits until the run's dispatcher has taken the request, and raises its refusal."""
    path = folder.inbox / f"{time.time_ns()}-{os.getpid()}.request"
    answer = path.with_suffix(".answer")
    away = folder.lock.holder_elsewhere()
    patience = _PATIENCE + _NFS_CACHES * bool(away)
    deadline = time.monotonic() + patience

    def is_answered() -> bool:
        return answer.name in os.listdir(folder.inbox)  # listing makes NFS ask the server

    try:
        _publish(path, request)
        while (live := folder.is_live()) and not is_answered() and time.monotonic() < deadline:
            time.sleep(0.2 if away else 0.02)
        if is_answered():
            if refusal := json.loads(system.patiently(answer.read_bytes)):
                if isinstance(refusal, dict):
                    raise RunError(refusal["failure"])
                raise ConfigError(refusal)
        elif live:
            raise RunError(
                f"The dispatcher of {folder.path} did not answer in {patience:.0f} s. "
                + (f"Look at it on {away['host']}. " if away else "")
                + "If it was suspended with Ctrl-Z, wake it with `fg`."
            )
        else:
            raise RunError(f"The run in {folder.path} is not running.")
    except OSError as error:
        raise RunError(f"Cannot write in {folder.inbox}: {error.strerror}.") from None
    finally:
        for each in (path, answer):
            system.patiently(each.unlink, True)


async def serve(folder: RunFolder, handle: Callable[[InboxRequest], Awaitable[None]]) -> None:
    """Hands each waiting request to `handle`, whose error becomes the refusal."""
    for path in sorted(folder.inbox.glob("*.request")):
        refusal: str | dict[str, str] | None = None
        with contextlib.suppress(OSError):  # the asker gave up meanwhile
            request = json.loads(path.read_bytes())
            path.unlink()
            try:
                await handle(request)
            except UnreachableError as error:  # the request itself was right
                refusal = {"failure": str(error)}
            except Error as error:
                refusal = str(error)
            _publish(path.with_suffix(".answer"), refusal)


def clear(folder: RunFolder, before: float = math.inf) -> None:
    """Drops requests that were meant for an earlier dispatcher: those made `before`, in ns."""
    folder.inbox.mkdir(0o700, exist_ok=True)
    for path in folder.inbox.iterdir():
        made = path.name.partition("-")[0]
        is_old = not made.isdigit() or int(made) < before
        if is_old and path.suffix in (".request", ".answer", ".draft"):
            path.unlink(missing_ok=True)


def _publish(path: Path, value: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value))
    system.patiently(draft.replace, path)
