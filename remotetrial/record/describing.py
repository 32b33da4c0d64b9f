"""The JSON shapes that the commands print, and that `on_end` reads."""

from __future__ import annotations

from typing import Any

import attrs

from ..model.results import Result
from .reader import Reader
from .view import running_lines


def trial_json(result: Result) -> dict[str, Any]:
    row = attrs.asdict(result)
    for name in ("started", "ended"):
        row[name] = row[name] and row[name].isoformat(timespec="microseconds")
    return row


def status_json(reader: Reader) -> dict[str, Any]:
    state, counts, best = reader.state(), reader.counts(), reader.best()
    live = reader.meta.live
    counts["waiting"] += reader.undrawn()
    if state != "running":
        reason = f"the run is {state}; `remotetrial resume` carries on"
        live["waiting"] = [
            {"trial": row.number, "reason": reason} for row in reader.trials(state="waiting")
        ]
    if state == "interrupted":
        for machine in live["machines"]:
            machine.update({"state": "unknown", "reason": None})
    return {
        "id": reader.meta.id,
        "name": reader.meta.name,
        "folder": str(reader.folder.path),
        "state": state,
        "error": reader.meta.error,
        "counts": counts,
        "best": best and trial_json(best),
        "running": running_lines(reader),
        "waiting": live["waiting"],
        "machines": live["machines"],
    }


def exit_status(reader: Reader) -> int:
    """That of `run`, for a run that has ended."""
    counts, meta = reader.counts(), reader.meta
    if meta.exit_status or meta.state == "failed":
        return meta.exit_status or 1
    if meta.is_job:  # so that `wait && next` needs it to have done its work
        return 0 if counts["succeeded"] else 1
    if not counts["failed"]:
        return 0
    return 1 if meta.state != "stopped" and not (counts["succeeded"] or counts["pruned"]) else 3
