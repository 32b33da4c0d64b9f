"""`status` and `ls`: say how one run stands, and list all runs."""

from __future__ import annotations

import json
import os
import time
from argparse import Namespace
from collections import defaultdict

from ...errors import RunError
from ...model.wording import going_on
from ...record import Reader, RunFolder
from ..finding import find_run
from ..json_output import status_json
from ..summary import other_warnings
from ..text import best_lines, counts_text, one_line, say, table, value_text


def status(arguments: Namespace) -> None:
    with Reader(find_run(arguments.run)) as reader:
        found, held = status_json(reader), reader.meta.slurm_jobs
        best, away = reader.best(), reader.folder.lock.holder_elsewhere()
        ends = reader.reserve_ends()
        results = [*(best_lines(best) if best else ()), *other_warnings(reader, best)]
    if arguments.json:
        print(json.dumps(found, indent=2))
        return
    name = f" ({one_line(found['name'])})" if found["name"] else ""
    say(f"Run {found['id']}{name}: {found['state']}. {counts_text(found['counts'])}.")
    if away and found["state"] == "running":
        say(f"Its dispatcher is on {one_line(away['host'])}.")
    if found["error"]:
        say(found["error"])
    if found["state"] == "interrupted":
        say(f"Its dispatcher is gone. Carry on with: remotetrial resume {found['id']}")
    elif found["state"] == "stopped":
        say(f"Carry on with: remotetrial resume {found['id']}")
    if found["state"] != "running" and found["counts"]["running"]:
        say("The trials that were left running may have ended since. `resume` collects them.")
    if found["state"] != "running" and (text := going_on(ends)):
        say(text.strip())
    for line in results:
        say(line)
    if found["state"] != "running":
        for login, jobs in held.items():
            ids, run = ", ".join(f"job {job['id']}" for job in jobs), found["id"]
            say(f"Slurm may still hold {ids} on {login}. To cancel: remotetrial stop {run}")
        return
    reasons = defaultdict(list)
    for each in found["waiting"]:
        reasons[each["reason"]].append(each["trial"])
    for reason, (first, *others) in reasons.items():
        say(f"Trial {first} {f'and {len(others)} more wait' if others else 'waits'}: {reason}")
    say(table([[m["name"], m["state"], m["reason"] or ""] for m in found["machines"]]))


def ls(_: Namespace) -> None:
    rows = [_row(folder) for folder in RunFolder.all()]
    head = ["RUN", "STARTED", "STATE", "BEST", "TRIALS", "NAME"]
    say(table([head, *rows]) if rows else "No runs yet. Start one: remotetrial run config.yml")


def _row(folder: RunFolder) -> list[str]:
    try:
        with Reader(folder) as reader:
            best = reader.best()
            return [
                reader.meta.id,
                time.strftime("%Y-%m-%d %H:%M", time.localtime(reader.meta.created)),
                reader.state(),
                value_text(best.value) + " (warning)" * bool(best.warnings) if best else "",
                counts_text(reader.counts()),
                reader.meta.name or os.path.basename(reader.meta.source or ""),
            ]
    except RunError as error:
        return [folder.path.name, "", "unreadable", "", "", str(error)]
