"""`ls`: lists the runs, with what each is doing, where, and for how long."""

from __future__ import annotations

import json
import os
import time
from argparse import Namespace
from datetime import datetime
from typing import Any

from ...errors import RunError
from ...model.wording import duration_text
from ...record import Reader, RunFolder
from ...record.view import running_lines
from ..text import counts_text, one_line, place_text, say, table, value_text

_LONGEST_COMMAND = 70
_NAMED = 2  # machines


def ls(arguments: Namespace) -> None:
    runs = list(map(_describe, RunFolder.all()))
    if arguments.json:
        print(json.dumps(runs, indent=2))
    elif runs:
        head = ["RUN", "STARTED", "STATE", "BEST", "TRIALS", "TIME", "WHERE", "NAME"]
        say(table([head, *map(_row, runs)]))
    else:
        say("No runs yet. Start one: remotetrial run config.yml")


def _describe(folder: RunFolder) -> dict[str, Any]:
    try:
        with Reader(folder) as reader:
            return _read(reader)
    except RunError as error:
        where = {"id": folder.path.name, "folder": str(folder.path)}
        return {**where, "state": "unreadable", "error": str(error)}


def _read(reader: Reader) -> dict[str, Any]:
    meta, state, counts = reader.meta, reader.state(), reader.counts()
    best = reader.best_status()
    counts["waiting"] += reader.undrawn()
    group, (first, last) = reader.main_group(), reader.span()
    keys = reader.groups()[group]["config"] if group else meta.config or {}
    places = [{"machine": each["machine"], "gpus": each["gpus"]} for each in running_lines(reader)]
    if not places and meta.is_job:
        places = [
            {"machine": r.machine, "gpus": r.gpus or []} for r in reader.trials() if r.machine
        ]
    is_waiting = state == "running" and not counts["running"]
    is_waiting = is_waiting and bool(counts["waiting"] or not reader.next_number())
    opened = reader.folder.lock.opened() if state == "running" else 0
    if is_waiting:
        seconds = time.time() - max(last or meta.created, 0 if meta.is_job else opened)
    else:
        seconds = (time.time() if state == "running" else last or 0) - (first or opened)
    return {
        "id": meta.id,
        "folder": str(reader.folder.path),
        "state": state,
        "error": meta.error,
        "name": meta.name,
        "command": keys.get("command"),
        "config_file": meta.source,
        "created": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(meta.created)),
        "is_job": meta.is_job,
        "is_waiting": is_waiting,
        "seconds": max(0.0, round(seconds, 1)),
        "places": [] if is_waiting else places,
        "counts": counts,
        "best": best and {"trial": best.number, "value": best.value, "warnings": best.warnings},
    }


def _row(run: dict[str, Any]) -> list[str]:
    if run["state"] == "unreadable":
        return [run["id"], "", "unreadable", "", "", "", "", run["error"]]
    best, command = run["best"], one_line(run["command"] or "")
    if len(command) > _LONGEST_COMMAND:  # two jobs often differ only in their last words
        command = f"{command[: _LONGEST_COMMAND // 2]}...{command[3 - _LONGEST_COMMAND // 2 :]}"
    what = ": ".join(filter(None, [os.path.basename(run["config_file"] or ""), command]))
    return [
        run["id"],
        f"{datetime.fromisoformat(run['created']).astimezone():%Y-%m-%d %H:%M}",
        _state(run),
        value_text(best["value"]) + " (warning)" * bool(best["warnings"]) if best else "",
        "" if run["is_job"] else counts_text(run["counts"]),
        duration_text(run["seconds"]) if run["seconds"] else "",
        _where(run["places"]),
        run["name"] or what,
    ]


def _state(run: dict[str, Any]) -> str:
    if run["is_job"] and run["state"] == "finished":
        return str(max(run["counts"], key=run["counts"].get))
    return "waiting" if run["is_waiting"] else str(run["state"])


def _where(places: list[dict[str, Any]]) -> str:
    if len(places) == 1:
        return place_text(**places[0])
    names = list(dict.fromkeys(each["machine"] for each in places))
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
