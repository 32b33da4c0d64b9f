"""The JSON shapes that the commands print."""

from __future__ import annotations

from typing import Any

import attrs

from ..model.results import Result
from ..record import Reader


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
        "waiting": live["waiting"],
        "machines": live["machines"],
    }
